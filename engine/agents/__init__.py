"""Who works on a task."""

from engine.agents.builtin.loop import BuiltinAgent
from engine.agents.nop import NopAgent
from engine.agents.oracle import OracleAgent
from engine.agents.protocol import Agent

AGENTS: dict[str, Agent] = {
    "builtin": BuiltinAgent(),
    "oracle": OracleAgent(),
    "nop": NopAgent(),
}
