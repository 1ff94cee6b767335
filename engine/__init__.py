"""rolldeck's engine. The names exported here are its public interface; submodules are private."""

from engine.auth.protocol import DeviceCode, LoginStatus, TokenStatus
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
from engine.history.search import SearchHit
from engine.messages import (
    AssistantMessage,
    Draft,
    Entry,
    Note,
    Review,
    SystemMessage,
    ToolCall,
    ToolResult,
    Transcript,
    Usage,
    UserMessage,
)
from engine.providers.meter import ProviderStatus
from engine.records import (
    Attempt,
    AttemptError,
    Checkpoint,
    Pause,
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
    "Checkpoint",
    "DeviceCode",
    "Draft",
    "Engine",
    "Entry",
    "Event",
    "HistoryError",
    "InputError",
    "LoginStatus",
    "Note",
    "Pause",
    "ProviderStatus",
    "Review",
    "RolldeckError",
    "Run",
    "RunChanged",
    "RunReport",
    "RunSpec",
    "RunSummary",
    "SearchHit",
    "SystemMessage",
    "Tally",
    "TestResult",
    "TokenStatus",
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
