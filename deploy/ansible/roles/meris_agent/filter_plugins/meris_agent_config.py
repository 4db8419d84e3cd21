"""Filters that check the keys of the agent's settings, and write the settings as TOML."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# The agent generates it. This copy lets `--check` find a misspelt key for a host that has no agent yet.
SCHEMA_FILE = Path(__file__).resolve().parent.parent / "files" / "schema.json"
BARE_KEY = re.compile(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turns {"busy": {"window": "5s"}} into {"busy.window": "5s"}."""
    settings = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            settings.update(flatten(value, f"{prefix}{key}."))
        else:
            settings[f"{prefix}{key}"] = value
    return settings


def schema_keys(schema: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every key's entry, by its dotted name."""
    keys = {}
    for name, entry in schema["properties"].items():
        if "properties" in entry:
            keys.update(schema_keys(entry, f"{prefix}{name}."))
        else:
            keys[prefix + name] = entry
    return keys


def table_problems(table: Mapping[str, Any], schema: Mapping[str, Any], owner: str) -> list[str]:
    known = schema_keys(schema)
    problems = []
    for key, value in flatten(table).items():
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
            problems.append(f"{owner} has no key `{key}`; did you mean `{nearest}`?")
        elif value is None:
            problems.append(f"`{key}` has no value; give it one, or remove it")
        elif isinstance(value, list) and "properties" in known[key].get("items", {}):
            for number, item in enumerate(value, start=1):
                if isinstance(item, Mapping):
                    problems.extend(table_problems(item, known[key]["items"], f"entry {number} of {key}"))
    return problems


def config_problems(config: Mapping[str, Any]) -> list[str]:
    """What is wrong with the keys of meris_agent_config. The agent itself checks the values."""
    if any(key.split(".")[0] == "pairing" for key in flatten(config)):
        # Diffs show the config, and every user can read it.
        return ["it can't set pairing; name a sheet in meris_agent_codes_file or meris_agent_tokens_file"]
    return table_problems(config, json.loads(SCHEMA_FILE.read_text(encoding="utf-8")), "the agent")


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(toml_pairs(value)) + " }"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(toml_value(item) for item in value) + "]"
    # JSON's strings, numbers and booleans are also TOML's.
    return json.dumps(value, ensure_ascii=False)


def toml_pairs(table: Mapping[str, Any]) -> list[str]:
    pairs = []
    for key, value in sorted(flatten(table).items()):
        written_key = key if BARE_KEY.fullmatch(key) else toml_value(key)
        pairs.append(f"{written_key} = {toml_value(value)}")
    return pairs


def to_toml(config: Mapping[str, Any]) -> str:
    return "\n".join(toml_pairs(config))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "meris_agent_flatten": flatten,
            "meris_agent_config_problems": config_problems,
            "meris_agent_to_toml": to_toml,
        }
