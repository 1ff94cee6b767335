"""Commands that search history, and move runs in and out of it."""

from typing import Annotated

from typer import Argument, Option

from console.cli.options import Json


def search(
    text: Annotated[list[str], Argument(metavar="TEXT", help="Words that must all occur.")],
    limit: Annotated[int, Option(metavar="N", min=1, help="Show at most this many.")] = 50,
    json: Json = False,
) -> None:
    """Search every stored transcript, newest first.

    \b
    Examples:
      rolldeck search 'git log --oneline'
      rolldeck search -- --no-verify
    """
    from console.cli import output, session

    hits = session.query(lambda engine: engine.search(" ".join(text), limit))
    if json:
        output.print_json([hit.to_json() for hit in hits])
    elif hits:
        output.print_table(
            ("run", "task", "attempt", "turn", "text"),
            [
                [
                    (hit.run_name, "muted"),
                    (hit.task, "strong"),
                    (hit.attempt_id, "muted"),
                    (str(hit.turn), "plain"),
                    (hit.snippet, "plain"),
                ]
                for hit in hits
            ],
        )
        if len(hits) == limit:
            output.progress(f"These are the newest {limit}. --limit shows more.")
    else:
        output.progress("No transcript has all of these words.")
