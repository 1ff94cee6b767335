"""The top of the dashboard: what is running, how far it has got, and the score."""

from console import words
from console.text import Line, clip, one_line, spread, width_of
from console.widgets.lines import LineView
from engine import RunReport, Tally, TokenStatus

_WIDE = 130


class RunHeader(LineView, can_focus=False):
    def show_run(self, report: RunReport, token: TokenStatus | None) -> None:
        width, tally = self.line_width, report.tally
        running = sum(words.state(trial.latest) == "running" for trial in report.trials)
        placing = sum(trial.latest.phase == "placing" for trial in report.trials)
        counts = words.counts(tally, running, placing=placing)
        scores = words.scores(report, brief=width < 100)
        progress = _progress(report, tally, 24 if width >= _WIDE else 12)
        vitals = _vitals(report, token)
        if width >= _WIDE:
            progress += [("   ", "plain"), *vitals] if vitals else []
            title = _title(report, width - width_of(progress) - 2)
            lines = [spread(title, progress, width), spread(counts, scores, width)]
        else:
            if width_of(counts + progress[1:]) >= width:
                counts = words.counts(tally, running, brief=True)
            room = width - width_of(counts) - 1
            while width_of(progress) > room and len(progress) > 1:
                del progress[0]
            last = spread(scores, vitals, width) if width_of(scores + vitals) < width else scores
            lines = [_title(report, width), spread(counts, progress, width), last]
        self.styles.height = len(lines)
        self.show(lines)


def _title(report: RunReport, width: int) -> Line:
    run = report.run
    setting: Line = [("  ", "plain"), *words.setting(run)]
    room = width - width_of(setting) - len("rolldeck ▸   ")
    actor = one_line(words.actor(run))
    name = clip(one_line(run.name), max(room - len(actor), room // 2))
    actor = clip(actor, room - len(name))
    return [
        ("rolldeck", "accent"),
        (" ▸ ", "muted"),
        (name, "strong"),
        (f"  {actor}", "plain"),
        *setting,
    ]


def _vitals(report: RunReport, token: TokenStatus | None) -> Line:
    line: Line = []
    if report.run.spec.model:
        cost, limit = report.usage.cost, report.run.max_cost
        line.append(("cost unknown", "muted") if cost is None else (words.dollars(cost), "plain"))
        line += [(f" of {words.dollars(limit)}", "muted")] if limit else []
    if token:
        line += [(f"  token {words.time_left(token)}", "plain"), (f" ↻{token.refreshes}", "muted")]
    return line


def _progress(report: RunReport, tally: Tally, size: int) -> Line:
    done = tally.planned - tally.pending
    filled = size * done // tally.planned
    status = words.status(report.run)
    outlook = _outlook(report) if status == "running" else status
    return [
        ("█" * filled + "░" * (size - filled) + " ", "accent"),
        (f"{done}/{tally.planned}  ", "plain"),
        (outlook, words.STATUS_INKS.get(status, "strong")),
    ]


def _outlook(report: RunReport) -> str:
    """The time left, if the trials to come take as long as the graded ones did."""
    moment = words.now()
    latest = [trial.latest for trial in report.trials]
    taken = [each.duration(moment) for each in latest if each.outcome in ("passed", "failed")]
    waiting = [each for each in latest if each.outcome == "pending"]
    if not taken or not waiting:
        return "running"
    usual = sum(taken) / len(taken)
    left = [max(usual - each.duration(moment), usual / 10) for each in waiting]
    seconds = max(sum(left) / report.run.at_once, *left)
    return f"ETA {words.rough_duration(seconds + 1)}"
