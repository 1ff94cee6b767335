"""Choosing a theme, and reading the screen in it or in no colour at all."""

import asyncio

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


def painted(app):
    """What is sent to the terminal, by text."""
    strips = app.screen._compositor.render_strips()
    return [(each.text, each.style) for strip in strips for each in strip if each.style]


def style_of(app, text):
    return next(style for shown, style in painted(app) if text in shown)


@pytest.mark.parametrize("theme", ["textual-dark", "textual-light"])
async def test_without_colour_only_the_terminal_s_own_is_used(tmp_path, monkeypatch, theme):
    monkeypatch.setenv("NO_COLOR", "1")
    (tmp_path / "theme").write_text(theme)
    app = app_at(tmp_path)
    async with app.run_test(notifications=True) as pilot:
        for key, shows in (("g", "boot-vm · att"), ("d", "Select two"), ("L", "Launch a run")):
            await pilot.press(key)
            await see(pilot, shows)
            colours = {each for _, style in painted(app) for each in (style.color, style.bgcolor)}
            assert all(each is None or each.is_default for each in colours)


async def test_without_colour_cursors_and_matches_stand_out(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    app = app_at(tmp_path)
    async with app.run_test() as pilot:
        await see(pilot, "boot-vm · attempt 1")
        assert style_of(app, "idle 6m").reverse and not style_of(app, "tune-sim").reverse
        assert style_of(app, "later").dim
        await pilot.press("tab", "f")
        await see(pilot, "lank clears it")
        assert style_of(app, "clears it").dim
        app.screen.query_one("Input").cursor_blink = False
        await pilot.press(*"done")
        await see(pilot, gone=["lank clears it"])
        texts = painted(app)
        assert texts[[text for text, _ in texts].index("done") + 1][1].reverse
        await pilot.press("enter")
        await see(pilot, "All done", gone=["go back"])
        assert style_of(app, "All ").reverse and not style_of(app, "done").reverse
        assert style_of(app, "idle 6m").underline
        await pilot.press("ctrl+p")
        await see(pilot, "Attempts tab", "Audit")
        async with asyncio.timeout(60):
            while not style_of(app, "Attempts tab").underline:
                await pilot.pause()
        assert not style_of(app, "Audit").underline


def test_how_a_light_theme_looks(snap_compare, tmp_path):
    (tmp_path / "theme").write_text("textual-light")
    assert snap_compare(app_at(tmp_path), run_before=lambda p: see(p, "boot-vm · attempt 1"))
