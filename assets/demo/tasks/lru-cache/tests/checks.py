def filled(*keys):
    from cache import Cache

    cache = Cache(2)
    for key in keys:
        cache.put(key, key.upper())
    return cache


def expect_keys(cache, want):
    got = [key for key in "abc" if cache.get(key) is not None]
    assert got == want, f"Expected the cache to hold {want}, got {got}."


def test_evicts_the_oldest():
    expect_keys(filled("a", "b", "c"), ["b", "c"])


def test_reading_counts_as_use():
    cache = filled("a", "b")
    cache.get("a")
    cache.put("c", "C")
    expect_keys(cache, ["a", "c"])


def test_writing_counts_as_use():
    expect_keys(filled("a", "b", "a", "c"), ["a", "c"])


def test_overwriting_evicts_nothing():
    expect_keys(filled("a", "b", "b"), ["a", "b"])


def test_stores_falsy_values():
    cache = filled()
    cache.put("a", 0)
    got = cache.get("a", "missing")
    assert got == 0, f"Expected the stored 0, got {got!r}."
