#!/bin/bash
set -eu

python3 - <<'EOF'
import configparser
import json

old = configparser.ConfigParser(interpolation=None)
old.read("relay.ini")
server, queue, log = old["server"], old["queue"], old["log"]

new = {
    "version": 2,
    "listen": f"{server['host']}:{server['port']}",
    "tls": server.getboolean("use_ssl"),
    "queue": {
        "workers": queue.getint("threads"),
        "timeout_ms": round(queue.getfloat("timeout") * 1000),
        "topics": queue["topics"].replace(",", " ").split(),
    },
    "log": {"level": log["level"].lower(), "format": log["format"]},
}
with open("relay.json", "w") as out:
    json.dump(new, out, indent=2)
EOF
