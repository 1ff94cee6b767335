"""The agent loop: ask the model, run its tool calls, and repeat until it makes none."""

from engine.agents.builtin.tools import TOOL_SPECS, Toolbox
from engine.agents.protocol import Assignment
from engine.assets import prompt
from engine.messages import AssistantMessage, Message, SystemMessage, UserMessage
from engine.providers.protocol import ContextOverflow, Model, Request
from engine.tasks.model import Task


class BuiltinAgent:
    uses_model = True
    uses_solution = False

    def lacks(self, task: Task) -> list[str]:
        return []

    async def run(self, assignment: Assignment) -> str:
        assert assignment.provider
        async with assignment.provider.connect(assignment.recorder.attempt) as model:
            return await _Loop(assignment, model).run()


class _Loop:
    def __init__(self, assignment: Assignment, model: Model) -> None:
        self._model = model
        self._recorder = assignment.recorder
        self._max_turns = assignment.spec.max_turns
        self._tools = Toolbox(assignment.sandbox, assignment.task.agent_user, self._recorder)
        self._messages: list[Message] = []
        workdir = assignment.sandbox.paths.workdir
        self._say(SystemMessage(text=prompt("system").format(workdir=workdir)))
        self._say(UserMessage(text=assignment.task.instruction))

    async def run(self) -> str:
        await self._recorder.commit()
        while self._recorder.attempt.turns != self._max_turns:
            try:
                reply = await self._ask()
            except ContextOverflow as error:
                if not self._recorder.attempt.turns:
                    raise
                self._recorder.warn(f"The conversation no longer fits: {error}")
                return "context_overflow"
            if not reply.tool_calls:
                return "done" if reply.finish == "stop" else reply.finish
            self._recorder.update(phase="tool")
            for call in reply.tool_calls:
                self._say(await self._tools.use(call))
            await self._recorder.commit()
        return "max_turns"

    async def _ask(self) -> AssistantMessage:
        self._recorder.update(phase="thinking")
        reply = await self._model.complete(Request(self._messages, TOOL_SPECS), self._recorder)
        self._say(reply)
        return reply

    def _say(self, message: Message) -> None:
        self._messages.append(message)
        self._recorder.add(message)
