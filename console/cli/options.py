"""Arguments that several commands share."""

from typing import Annotated

from typer import Argument, Option

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE", help="A task folder, a folder of them, a question file, or hf:DATASET."
    ),
]
RunName = Annotated[str, Argument(metavar="RUN", help="A run's id or name, or `latest`.")]
Globs = Annotated[
    list[str] | None,
    Option("--task", metavar="GLOB", help="Only tasks whose name matches. May be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document on standard output.")]
Headless = Annotated[
    bool, Option("--headless", help="Log progress instead of opening the console.")
]
MaxCost = Annotated[
    float | None, Option(metavar="USD", help="Pause the run once it has cost this much in all.")
]
Reflection = Annotated[
    bool | None,
    Option(
        "--reflection/--no-reflection", help="Challenge stalls and early claims. On by default."
    ),
]
Model = Annotated[
    str | None, Option(metavar="PROVIDER/NAME", help="The model, such as openai/gpt-5.")
]
BaseUrl = Annotated[
    str | None, Option(metavar="URL", help="The provider's address; `local` needs it.")
]
TimeoutMultiplier = Annotated[
    float | None, Option(metavar="X", help="Scale the start, agent and verifier timeouts.")
]
