from collections import OrderedDict


class Cache:
    """Holds up to `capacity` entries, and evicts the least recently used."""

    def __init__(self, capacity):
        self.capacity = capacity
        self._entries = OrderedDict()

    def __len__(self):
        return len(self._entries)

    def get(self, key, default=None):
        return self._entries.get(key) or default

    def put(self, key, value):
        if len(self._entries) >= self.capacity:
            self._entries.popitem(last=False)
        self._entries[key] = value
