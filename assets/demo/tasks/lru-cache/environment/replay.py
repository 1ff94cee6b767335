from cache import Cache

TRAFFIC = ["home", "faq", "home", "blog", "home", "jobs", "home", "docs", "home"]

cache = Cache(capacity=2)
for page in TRAFFIC:
    if cache.get(page) is None:
        print("miss", page)
        cache.put(page, f"<h1>{page}</h1>")
    else:
        print("hit ", page)
