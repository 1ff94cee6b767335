def slugify(title):
    """Returns the URL slug for an article's title."""
    raise NotImplementedError
