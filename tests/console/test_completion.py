"""Tab offers some values from lists of its own, since the engine is slow to load."""

from typing import get_args

from console.cli.completion import _OFFERS
from engine import RunSpec
from engine.interchange.exporting import _FORMATS


def test_its_lists_are_the_engines():
    assert _OFFERS["network"](None) == get_args(RunSpec.model_fields["network"].annotation)
    assert _OFFERS["format"](None) == tuple(_FORMATS)
