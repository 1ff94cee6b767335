"""rolldeck's engine. The names exported here are its public interface; submodules are private."""

from engine.analysis.audit import audit
from engine.analysis.causes import Cause, cause_of, causes
from engine.analysis.comparison import Comparison, Pair, compare
from engine.analysis.flags import Flag
from engine.analysis.results import Grid, TaskResult, grid
from engine.analysis.scores import Statistics, interval, statistics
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
    RunNews,
    TranscriptChanged,
)
from engine.facade import Engine
from engine.history.search import SearchHit
from engine.inspection.activity import Activity
from engine.inspection.changes import Change
from engine.inspection.inspector import FileInfo, Inspector
from engine.messages import (
    AssistantMessage,
    Draft,
    Entry,
    Note,
    Review,
    SubCall,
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
from engine.upkeep.doctor import Finding
from engine.upkeep.leftovers import Leftover

__all__ = [
    "Activity",
    "Alert",
    "AssistantMessage",
    "Attempt",
    "AttemptChanged",
    "AttemptError",
    "AttemptFinished",
    "AttemptStarted",
    "Cause",
    "Change",
    "Checkpoint",
    "Comparison",
    "DeviceCode",
    "Draft",
    "Engine",
    "Entry",
    "Event",
    "FileInfo",
    "Finding",
    "Flag",
    "Grid",
    "HistoryError",
    "InputError",
    "Inspector",
    "Leftover",
    "LoginStatus",
    "Note",
    "Pair",
    "Pause",
    "ProviderStatus",
    "Review",
    "RolldeckError",
    "Run",
    "RunChanged",
    "RunNews",
    "RunReport",
    "RunSpec",
    "RunSummary",
    "SearchHit",
    "Statistics",
    "SubCall",
    "SystemMessage",
    "Tally",
    "TaskResult",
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
    "audit",
    "cause_of",
    "causes",
    "compare",
    "demo_spec",
    "grid",
    "interval",
    "list_tasks",
    "statistics",
]
