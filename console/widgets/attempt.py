"""The pane that shows one attempt: its transcript, verifier results, log and siblings."""

import asyncio
from typing import Literal, get_args

from textual.content import Content

from console import attempt_lines, words
from console.text import Line, clip, one_line
from console.transcript_lines import Layout, TranscriptLines
from console.widgets.lines import LineView
from engine import Attempt, Draft, Engine, Entry, Run, Trial, Verification

Tab = Literal["Transcript", "Verifier", "Logs", "Attempts"]
TABS: tuple[Tab, ...] = get_args(Tab)


class AttemptPane(LineView, can_focus=True):
    def __init__(self, engine: Engine) -> None:
        super().__init__(id="attempt", follow=True)
        self._engine = engine
        self._loading = asyncio.Lock()
        self._subject: tuple[Run, Trial, Attempt] | None = None
        self._entries: list[Entry] = []
        self._draft: Draft | None = None
        self._verification: Verification | None = None
        self._transcript = TranscriptLines(Layout(0))
        self._laid_out = 0
        self._expanded = self._why = False
        self._tabs_shown: object = None
        self.tab: Tab = "Transcript"

    @property
    def attempt(self) -> Attempt | None:
        return self._subject[2] if self._subject else None

    async def show_attempt(self, run: Run, trial: Trial, attempt: Attempt) -> None:
        """Show an attempt, or catch up with the one that is shown."""
        async with self._loading:
            same = self.attempt is not None and self.attempt.id == attempt.id
            fresh = await self._engine.transcript(attempt.id, len(self._entries) if same else 0)
            if not same:
                self._forget()
            if attempt.outcome != "pending" and self._verification is None:
                self._verification = await self._engine.verification(attempt.id)
            self._subject = run, trial, attempt
            self._entries += fresh.entries
            self._draft = fresh.draft
            self.redraw()

    def show_nothing(self) -> None:
        self._forget()
        self.redraw()

    def show_tab(self, tab: Tab) -> None:
        self.tab = tab
        self._follows = tab in ("Transcript", "Logs")
        self.start_over()
        self.redraw()

    def toggle_expanded(self) -> None:
        self._expanded = not self._expanded
        self.redraw()

    def toggle_why(self) -> None:
        self._why = not self._why
        self.redraw()

    def reveal_checkpoint(self, turn: int) -> None:
        self.show_tab("Transcript")
        if (line := self._transcript.checkpoints.get(turn)) is not None:
            self.jump(max(line - self.size.height // 2, 0))

    def on_resize(self) -> None:
        self.redraw()

    def _forget(self) -> None:
        self._subject, self._entries, self._draft, self._verification = None, [], None, None
        self._transcript, self._laid_out = TranscriptLines(Layout(0)), 0
        self.start_over()

    def redraw(self) -> None:
        if self.line_width <= 0:
            return
        self.set_title(self._title())
        if (self.tab, self.line_width) != self._tabs_shown:
            self._tabs_shown, self.border_subtitle = (self.tab, self.line_width), self._tab_bar()
        self.show(self._content(*self._subject) if self._subject else [])

    def _content(self, run: Run, trial: Trial, attempt: Attempt) -> list[Line]:
        width = self.line_width
        match self.tab:
            case "Verifier":
                return attempt_lines.verifier(attempt, self._verification, width)
            case "Logs":
                return attempt_lines.log(run, attempt, self._entries, width)
            case "Attempts":
                return attempt_lines.attempts(trial, attempt, width)
            case "Transcript":
                lines = self._stored_lines() + self._transcript.tail(self._draft)
                if self._draft or attempt.phase == "tool":
                    return lines
                return lines + [[]] * bool(lines) + attempt_lines.verdict(attempt, width)

    def _stored_lines(self) -> list[Line]:
        layout = Layout(self.line_width - 1, self._expanded, self._why)  # Less one for the caret.
        if layout != self._transcript.layout:
            self._transcript, self._laid_out = TranscriptLines(layout), 0
        for entry in self._entries[self._laid_out :]:
            self._transcript.add(entry)
        self._laid_out = len(self._entries)
        return self._transcript.lines

    def _title(self) -> str:
        if self._subject is None:
            return ""
        run, trial, attempt = self._subject
        total = len(trial.attempts)
        detail = f" · attempt {attempt.number}" + (f"/{total}" if total > 1 else "")
        detail += f" · turn {attempt.turns}" if attempt.turns else ""
        name = one_line(words.trial_name(attempt, run))
        return clip(name, max(self.line_width - len(detail) - 2, 8)) + detail

    def _tab_bar(self) -> Content:
        numbered = self.line_width > sum(len(tab) + 4 for tab in TABS)
        labels = []
        for number, tab in enumerate(TABS, 1):
            label = Content(f"{number} {tab}" if numbered else tab)
            style = "bold underline" if tab == self.tab else "$text-muted"
            labels.append(label.stylize(f"{style} @click=screen.tab({number - 1})"))
        return Content("  " if numbered else " ").join(labels)
