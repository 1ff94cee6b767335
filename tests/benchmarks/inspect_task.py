"""The same work as an Inspect task. It is run by Inspect, in Inspect's own environment."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


@task
def pages(prompts, turns):
    target = f"Finished, after {turns} pages."
    return Task(
        dataset=[Sample(each, target=target) for each in json.loads(Path(prompts).read_text())],
        solver=[use_tools(bash(timeout=120)), generate()],
        scorer=includes(),
        sandbox="local",
    )
