"""Choosing a theme, and reading the screen in it or in no colour at all."""

import pytest
from textual.theme import BUILTIN_THEMES

from console.app import RolldeckApp
from tests.console.driving import see
from tests.console.still import StillEngine

pytestmark = pytest.mark.usefixtures("fixed_time")


def app_at(home):
    engine = StillEngine()
    engine.home = home
    return RolldeckApp(engine, "nightly")


async def choose(pilot, name):
    await see(pilot, "boot-vm · attempt 1")
    pilot.app.action_change_theme()
    await see(pilot, "catppuccin-latte")
    pilot.app.screen.query_one("Input").value = name
    await see(pilot, name, gone=["catppuccin-latte"])
    await pilot.press("enter")
    await see(pilot, "boot-vm · attempt 1", gone=[name])


async def test_the_choice_is_remembered(tmp_path):
    async with app_at(tmp_path).run_test() as pilot:
        await choose(pilot, "solarized-light")
        while not (tmp_path / "theme").exists():
            await pilot.pause()
    async with app_at(tmp_path).run_test() as pilot:
        await see(pilot, "boot-vm")
        assert pilot.app.screen.styles.background.brightness > 0.9


async def test_a_choice_that_cannot_be_kept_is_used_and_said_so(tmp_path):
    async with app_at(tmp_path / "gone").run_test(notifications=True) as pilot:
        await choose(pilot, "solarized-light")
        await see(pilot, "will not be remembered")
        assert pilot.app.theme == "solarized-light"


def test_a_name_that_is_no_theme_is_passed_over(tmp_path):
    (tmp_path / "theme").write_bytes(b"\xffpaisley")
    assert app_at(tmp_path).theme == "textual-dark"


def contrast(style):
    def luminance(colour):
        parts = (each / 255 for each in colour.get_truecolor())
        linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
        return sum(c * weight for c, weight in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))

    low, high = sorted(map(luminance, (style.color, style.bgcolor)))
    return (high + 0.05) / (low + 0.05)


async def test_every_word_on_the_dashboard_is_readable_in_every_theme(tmp_path):
    async with app_at(tmp_path).run_test() as pilot:
        await see(pilot, "boot-vm · attempt 1")
        for name in (name for name, theme in BUILTIN_THEMES.items() if not theme.ansi):
            pilot.app.theme = name
            await pilot.pause()
            await see(pilot, "boot-vm · attempt 1")
            faint = {
                each.text: contrast(each.style)
                for strip in pilot.app.screen._compositor.render_strips()
                for each in strip
                if any(map(str.isalnum, each.text)) and contrast(each.style) < 4.5
            }
            assert not faint, name


async def test_without_colour_the_border_shows_the_focus(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with app_at(tmp_path).run_test() as pilot:
        await see(pilot, "┏━ Trials", "╭─ boot-vm")
        await pilot.press("tab")
        await see(pilot, "╭─ Trials", "┏━ boot-vm")


def test_how_a_light_theme_looks(snap_compare, tmp_path):
    (tmp_path / "theme").write_text("textual-light")
    assert snap_compare(app_at(tmp_path), run_before=lambda p: see(p, "boot-vm · attempt 1"))
