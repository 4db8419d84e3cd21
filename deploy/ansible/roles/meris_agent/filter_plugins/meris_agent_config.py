"""Filters that check the agent's settings, write them as TOML, and tell whether a change needs a restart."""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# A copy of the project's config/schema.json, so that the role works on its own.
SCHEMA_FILE = Path(__file__).resolve().parent.parent / "files" / "schema.json"
RELOADABLE = ("gpus.", "busy.", "lend.", "pairing.", "log.level ")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turns {"busy": {"window": "5s"}} into {"busy.window": "5s"}."""
    settings = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            settings.update(flatten(value, f"{prefix}{key}."))
        else:
            settings[f"{prefix}{key}"] = value
    return settings


def schema_keys(schema: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Every key, by its dotted name."""
    keys = []
    for name, entry in schema["properties"].items():
        if "properties" in entry:
            keys.extend(schema_keys(entry, f"{prefix}{name}."))
        else:
            keys.append(prefix + name)
    return keys


def config_problems(config: Mapping[str, Any]) -> list[str]:
    """What is wrong with the keys of meris_agent_config. The agent itself checks the values."""
    known = schema_keys(json.loads(SCHEMA_FILE.read_text(encoding="utf-8")))
    problems = []
    for key, value in flatten(config).items():
        if key.split(".")[0] == "pairing":
            # Diffs show the config, and every user can read it.
            problems.append("it can't set pairing; name a sheet in meris_agent_codes_file or meris_agent_tokens_file")
        elif key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
            problems.append(f"the agent has no key `{key}`; did you mean `{nearest}`?")
        elif value is None:
            problems.append(f"`{key}` has no value; give it one, or remove it")
    return problems


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = [f"{toml_value(str(key))} = {toml_value(item)}" for key, item in sorted(value.items())]
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(toml_value(item) for item in value) + "]"
    # JSON's strings, numbers and booleans are also TOML's.
    return json.dumps(value, ensure_ascii=False)


def to_toml(config: Mapping[str, Any]) -> str:
    """One line for each key, which needs_restart relies on."""
    return "\n".join(f"{key} = {toml_value(value)}" for key, value in sorted(flatten(config).items()))


def lines_read_at_start(toml: str) -> list[str]:
    return [line for line in toml.splitlines() if line and not line.startswith(("#", *RELOADABLE))]


def needs_restart(old_toml: str, new_toml: str) -> bool:
    """True if the files differ in more than a reload applies, or if the role didn't write the old one."""
    return lines_read_at_start(old_toml) != lines_read_at_start(new_toml)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "meris_agent_flatten": flatten,
            "meris_agent_config_problems": config_problems,
            "meris_agent_to_toml": to_toml,
            "meris_agent_needs_restart": needs_restart,
        }
