"""Reading the screen of an app under a Pilot."""

import asyncio


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def see(pilot, *texts, gone=()):
    """Wait until the screen shows all of `texts` and none of `gone`."""
    try:
        async with asyncio.timeout(60):
            while True:
                await pilot.pause()
                shown = screen_text(pilot.app)
                if all(each in shown for each in texts) and not any(each in shown for each in gone):
                    return shown
    except TimeoutError:
        raise AssertionError(
            f"wanted {texts} without {gone} on:\n{screen_text(pilot.app)}"
        ) from None
