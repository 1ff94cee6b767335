#!/bin/bash
set -eu

cat > sort_tags.py <<'EOF'
import sys

STAGES = {"alpha": 0, "beta": 1, "rc": 2}


def key(tag):
    version = tag.removeprefix("v").partition("+")[0]
    release, _, suffix = version.partition("-")
    numbers = [int(part) for part in release.split(".")]
    stage, _, count = suffix.partition(".")
    return numbers, STAGES[stage] if stage else len(STAGES), int(count or 0)


for tag in sorted(sys.stdin.read().split(), key=key):
    print(tag)
EOF
