#!/bin/bash
set -eu

python3 - <<'EOF'
import json
from collections import Counter

errors, requests, skipped = Counter(), 0, 0
with open("access.txt") as log:
    for line in log:
        fields = line.split()
        if len(fields) != 5:
            skipped += 1
            continue
        _, _, target, status, _ = fields
        requests += 1
        if status.startswith("5"):
            errors[target.partition("?")[0]] += 1

report = {"requests": requests, "skipped": skipped, "errors": dict(errors.most_common())}
with open("report.json", "w") as out:
    json.dump(report, out, indent=2)
EOF
