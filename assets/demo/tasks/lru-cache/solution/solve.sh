#!/bin/bash
set -eu

cat > cache.py <<'EOF'
from collections import OrderedDict


class Cache:
    """Holds up to `capacity` entries, and evicts the least recently used."""

    def __init__(self, capacity):
        self.capacity = capacity
        self._entries = OrderedDict()

    def __len__(self):
        return len(self._entries)

    def get(self, key, default=None):
        if key not in self._entries:
            return default
        self._entries.move_to_end(key)
        return self._entries[key]

    def put(self, key, value):
        self._entries[key] = value
        self._entries.move_to_end(key)
        if len(self._entries) > self.capacity:
            self._entries.popitem(last=False)
EOF
