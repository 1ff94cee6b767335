"""`config.toml` and the environment. Flags beat environment variables, which beat the file."""

import os
from pathlib import Path
from typing import Any, Literal

import platformdirs
from pydantic import Field

from engine.providers.profiles import ProviderSettings
from engine.spec import RunOptions, RunSpec
from engine.validation import validate, validate_file


class Settings(RunOptions):
    container_engine: Literal["docker", "podman"] | None = None
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)

    def spec(self, **flags: Any) -> RunSpec:
        """A run with these settings as its defaults. A flag that is None was not given."""
        defaults = self.model_dump(include=set(RunOptions.model_fields))
        given = {name: value for name, value in flags.items() if value is not None}
        return validate(RunSpec, defaults | given, lambda key: "--" + key.replace("_", "-"))


def default_home() -> Path:
    """Where settings and history live."""
    if home := os.environ.get("ROLLDECK_HOME"):
        return Path(home).expanduser().absolute()
    return platformdirs.user_data_path("rolldeck")


def load_settings(home: Path) -> Settings:
    path = home / "config.toml"
    saved = validate_file(Settings, path) if path.exists() else Settings()
    overrides = {
        key: value
        for key in Settings.model_fields
        if key != "providers" and (value := os.environ.get(_variable(key)))
    }
    return validate(Settings, dict(saved) | overrides, _variable)


def _variable(key: str) -> str:
    return f"ROLLDECK_{key.upper()}"
