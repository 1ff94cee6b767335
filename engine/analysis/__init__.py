"""Pure functions over records. This file imports nothing, so that `records` can use `flags`."""
