"""Makes the README's picture from the demo: `python -m tests.screenshot`."""

import asyncio
import re
import tempfile
from pathlib import Path

from console.app import RolldeckApp
from engine import Engine, demo_spec
from tests.support.running import attempt_where

PICTURE = Path(__file__).parents[1] / "assets" / "screenshot.svg"


async def main():
    with tempfile.TemporaryDirectory() as home:
        async with Engine(Path(home)) as engine:
            run = await engine.launch(demo_spec(paced=True))
            async with RolldeckApp(engine, run.id).run_test(size=(148, 36)) as pilot:
                await attempt_where(engine, run, lambda a: a.task == "slugify" and a.turns > 2)
                await attempt_where(engine, run, lambda a: a.task == "slugify" and a.turns > 5)
                pilot.app.screen.trials.select(("slugify", 1))
                await pilot.pause(2)
                picture = pilot.app.export_screenshot(simplify=True)
        picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    # The web fonts that it asks for would not load in a README.
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))


if __name__ == "__main__":
    asyncio.run(main())
