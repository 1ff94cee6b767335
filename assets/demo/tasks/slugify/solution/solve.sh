#!/bin/bash
set -eu

cat > slug.py <<'EOF'
import re
import unicodedata


def slugify(title):
    """Returns the URL slug for an article's title."""
    text = unicodedata.normalize("NFKD", title).lower()
    text = "".join(char for char in text if not unicodedata.combining(char))
    slug = re.sub(r"[^a-z0-9]+", "-", text).strip("-")
    while len(slug) > 40 and "-" in slug:
        slug = slug.rpartition("-")[0]
    return slug[:40] or "untitled"
EOF
