"""rolldeck's engine. The names exported here are its public interface; submodules are private."""

from engine.demo import demo_spec
from engine.errors import HistoryError, InputError, RolldeckError
from engine.events import (
    Alert,
    AttemptChanged,
    AttemptFinished,
    AttemptStarted,
    Event,
    RunChanged,
    TranscriptChanged,
)
from engine.facade import Engine
from engine.messages import (
    AssistantMessage,
    Draft,
    Entry,
    Note,
    SystemMessage,
    ToolCall,
    ToolResult,
    Transcript,
    Usage,
    UserMessage,
)
from engine.records import (
    Attempt,
    AttemptError,
    Run,
    RunReport,
    RunSummary,
    Tally,
    TestResult,
    Trial,
    Verification,
)
from engine.spec import RunSpec
from engine.tasks import list_tasks

__all__ = [
    "Alert",
    "AssistantMessage",
    "Attempt",
    "AttemptChanged",
    "AttemptError",
    "AttemptFinished",
    "AttemptStarted",
    "Draft",
    "Engine",
    "Entry",
    "Event",
    "HistoryError",
    "InputError",
    "Note",
    "RolldeckError",
    "Run",
    "RunChanged",
    "RunReport",
    "RunSpec",
    "RunSummary",
    "SystemMessage",
    "Tally",
    "TestResult",
    "ToolCall",
    "ToolResult",
    "Transcript",
    "TranscriptChanged",
    "Trial",
    "Usage",
    "UserMessage",
    "Verification",
    "demo_spec",
    "list_tasks",
]
