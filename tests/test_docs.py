"""The manual's links lead somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_relative_link_has_its_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(p, to) for p in pages for to in re.findall(r"\]\(([^):#]+)[)#]", p.read_text())]
    assert len(links) > len(pages)
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
