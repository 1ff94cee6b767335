#!/bin/bash
set -eu

cat > order.py <<'EOF'
import sys
from graphlib import CycleError, TopologicalSorter

graph = {}
with open(sys.argv[1]) as file:
    for line in file:
        line = line.partition("#")[0].strip()
        if not line:
            continue
        target, needs = line.split(":")
        graph[target.strip()] = needs.split()

sorter = TopologicalSorter(graph)
try:
    sorter.prepare()
except CycleError as error:
    sys.exit("cycle: " + " -> ".join(error.args[1]))
ready = []
while sorter.is_active():
    ready = sorted([*ready, *sorter.get_ready()])
    print(ready[0])
    sorter.done(ready.pop(0))
EOF
