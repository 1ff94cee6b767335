"""The wire formats, by the name that `api` gives them in `config.toml`."""

from collections.abc import Callable

from engine.providers.chat import ChatWire
from engine.providers.messages import MessagesWire
from engine.providers.profiles import ProviderSettings
from engine.providers.responses import ResponsesWire
from engine.providers.wire import Wire

WIRES: dict[str, Callable[[str, ProviderSettings], Wire]] = {
    "chat": ChatWire,
    "responses": ResponsesWire,
    "messages": MessagesWire,
}
