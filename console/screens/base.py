"""What the main screens share: following the engine, help, and a filter box."""

import asyncio
from collections.abc import Awaitable, Iterator
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Input

from console.screens.dialogs import Ask, Help
from console.screens.login import Login
from console.text import printable
from engine import Engine, Event, RolldeckError

FRAME = 0.05
"""Events are drawn at most this often, however fast they come."""
TICK = 1.0


class EngineScreen(Screen[None]):
    """A binding's tooltip is its line in the help, and in the command palette."""

    BINDINGS: ClassVar[list[BindingType]] = []

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.filter_text = ""

    async def load(self) -> None:
        """Read what the screen shows from the engine, and draw it."""
        raise NotImplementedError

    async def take(self, events: list[Event]) -> None:
        """Catch up. With no events, a tick has passed."""
        raise NotImplementedError

    def redraw(self) -> None:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.run_worker(self._follow(), group="follow")

    async def _follow(self) -> None:
        with self.engine.subscribe() as events:
            await self.attempt_to(self.load())
            while True:
                try:
                    batch = await asyncio.wait_for(anext(events), TICK)
                except TimeoutError:
                    batch = []
                await self.attempt_to(self.take(batch))
                await asyncio.sleep(FRAME)

    async def attempt_to(self, command: Awaitable[Any]) -> None:
        """A refusal from the engine is something to read, not a crash."""
        try:
            await command
        except RolldeckError as error:
            self.tell(str(error), problem=True)

    def tell(self, text: str, *, problem: bool = False) -> None:
        self.notify(
            printable(text),
            severity="warning" if problem else "information",
            timeout=10 if problem else 3,
            markup=False,
        )

    def commands(self) -> Iterator[Binding]:
        for binding in self.BINDINGS:
            if isinstance(binding, Binding) and binding.tooltip:
                yield binding

    def action_help(self) -> None:
        rows: dict[str, list[str]] = {}
        for binding in self.commands():
            rows.setdefault(binding.tooltip, []).append(self.app.get_key_display(binding))
        self.app.push_screen(Help([(" ".join(keys), text) for text, keys in rows.items()]))

    def login_wanted(self) -> str | None:
        """The provider whose login is holding up what this screen shows."""
        return None

    async def action_login(self) -> None:
        names = [each.provider for each in await self.engine.logins() if each.method == "oauth"]
        if wanted := self.login_wanted():
            self._log_in(wanted)
        elif len(names) == 1:
            self._log_in(names[0])
        elif names:
            answers = {str(number): name for number, name in enumerate(names[:9], 1)}
            question = Ask("Log in to which provider?", "These have an oauth table.", answers)
            self.app.push_screen(question, lambda key: self._log_in(answers[key]) if key else None)
        else:
            self.tell("No provider has an oauth table in config.toml.")

    def _log_in(self, provider: str) -> None:
        dialog = Login(self.engine, provider)
        self.app.push_screen(dialog, lambda done: self.tell("Logged in.") if done else None)

    def filter_box(self, placeholder: str) -> Input:
        box = Input(placeholder=placeholder, id="filter", compact=True, select_on_focus=False)
        box.display = box.can_focus = False
        return box

    def action_filter(self) -> None:
        box = self.query_one(Input)
        box.display = box.can_focus = True
        self.set_focus(box)

    def on_input_changed(self, event: Input.Changed) -> None:
        self.filter_text = event.value
        self.redraw()

    def on_input_submitted(self) -> None:
        box = self.query_one(Input)
        self.set_focus(self.query_one("Rows"))
        box.can_focus, box.display = False, bool(box.value)

    def clear_filter(self) -> bool:
        """Returns whether there was a filter to clear."""
        box = self.query_one(Input)
        if not box.display:
            return False
        box.value = self.filter_text = ""
        self.redraw()
        self.on_input_submitted()
        return True


def key(
    keys: str,
    action: str,
    label: str,
    tooltip: str,
    *,
    show: bool = True,
    shown_as: str | None = None,
) -> Binding:
    return Binding(keys, action, label, show=show, key_display=shown_as, tooltip=tooltip, id=action)


HELP = key("question_mark", "help", "help", "Show the keys")
LOGIN = key("l", "login", "log in", "Log in to a provider", show=False)
QUIT = key("q", "app.quit", "quit", "Quit; asks first if a run is live")
