"""Fails if pytest's JUnit report has a skipped test: CI has every program that a test may need."""

import sys
from xml.etree import ElementTree

skipped = [
    f"{case.get('classname')}.{case.get('name')}: {skip.get('message')}"
    for case in ElementTree.parse(sys.argv[1]).iter("testcase")
    for skip in case.iter("skipped")
    if skip.get("type") != "pytest.xfail"
]
if skipped:
    sys.exit("\n".join(["These tests skipped:", *skipped]))
