"""How each screen looks. Record again with `pytest --snapshot-update`."""

import pytest

from console.app import RolldeckApp
from engine import Pause
from tests.console.driving import see
from tests.console.still import StillEngine

LOGGED_OUT = Pause(reason="login", message="acme: the login has ended", provider="acme")

# The keys to press, what then shows, and how the engine differs.
SCENES = {
    "dashboard": (["down"], "Trying an empty", {}),
    "verifier": (["down"] * 4 + ["2"], "test_empty", {}),
    "attempts": (["down", "4"], "Attempt 2", {}),
    "plots": (["5"], "Tokens", {}),
    "zoomed-why": (["w", "enter"], "since progress", {}),
    "side-by-side": (["down", "d"], "attempt 1/2", {}),
    "filter": (["slash", *"err"], "1 of 8", {}),
    "cancel": (["c"], "Cancel boot-vm?", {}),
    "retry-with": (["W"], "Timeouts", {}),
    "paused": ([], "Press l to log in", {"pause": LOGGED_OUT}),
    "login": (["l"], "WDJB-MJHT", {"pause": LOGGED_OUT}),
    "help": (["question_mark"], "Retry the selection", {}),
    "audit": (["exclamation_mark"], "ls /tests", {}),
    "sandbox-files": (["i", "down"], "def mean", {}),
    "sandbox-changes": (["i", "2"], "b = 3", {}),
    "sandbox-processes": (["i", "3"], "qemu", {}),
    "history": (["h"], "baseline", {}),
    "history-empty": (["h"], "No runs yet", {"empty": True}),
    "launch": (["L"], "Launch a run", {}),
    "doctor": (["D"], "2 left", {}),
}


pytestmark = pytest.mark.usefixtures("fixed_time")


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["narrow", "wide"])
@pytest.mark.parametrize("scene", SCENES)
def test_screen(snap_compare, scene, size):
    keys, shows, engine = SCENES[scene]

    async def arrive(pilot):
        await see(pilot, "boot-vm · attempt 1")
        for key in keys:
            await pilot.press(key)
            await pilot.pause()
        pilot.app.clear_notifications()
        for box in pilot.app.screen.query("Input"):
            box.cursor_blink = False
        await see(pilot, shows)

    assert snap_compare(
        RolldeckApp(StillEngine(**engine), "nightly"), terminal_size=size, run_before=arrive
    )
