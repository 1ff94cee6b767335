#!/bin/bash
set -eu

cat > server.py <<'EOF'
import json
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

STOCK = json.loads(Path("stock.json").read_text())
ROUTES = {f"/stock/{sku}": {"sku": sku, "count": count} for sku, count in STOCK.items()}
ROUTES["/health"] = {"status": "ok"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in ROUTES else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(ROUTES.get(self.path, {"error": "not found"})).encode())


server = ThreadingTCPServer(("127.0.0.1", 0), Handler)
Path("port.txt").write_text(str(server.server_address[1]))
server.serve_forever()
EOF

nohup python3 server.py > server.out 2>&1 < /dev/null &
for _ in {1..100}; do
  if [ -s port.txt ] || ! kill -0 $! 2> /dev/null; then break; fi
  sleep 0.1
done
test -s port.txt
