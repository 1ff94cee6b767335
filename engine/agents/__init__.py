"""Who works on a task."""

from collections.abc import Mapping

from engine.agent_settings import AgentSettings
from engine.agents.builtin.loop import BuiltinAgent
from engine.agents.nop import NopAgent
from engine.agents.oracle import OracleAgent
from engine.agents.protocol import Agent
from engine.errors import InputError
from engine.spec import RunSpec
from engine.text import suggest

AGENTS: dict[str, Agent] = {
    "builtin": BuiltinAgent(),
    "oracle": OracleAgent(),
    "nop": NopAgent(),
}


def find_agent(spec: RunSpec, configured: Mapping[str, AgentSettings]) -> Agent:
    if agent := AGENTS.get(spec.agent):
        return agent
    raise InputError(f"unknown agent '{spec.agent}'. {suggest(spec.agent, AGENTS)}")
