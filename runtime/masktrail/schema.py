"""The settings described: as a JSON schema for editors, and as a page for people."""

import json
from collections.abc import Iterator
from typing import Any

from masktrail.config import Config

Schema = dict[str, Any]

_LIMITS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}
_KINDS = {"integer": "whole number", "boolean": "`true`, `false`", "string": "text"}
_HEAD = ["| setting | default | takes | meaning |", "|---|---|---|---|"]


def settings_schema() -> Schema:
    """Of a settings file in its nested form."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Config.model_json_schema()


def settings_tables() -> str:
    """Markdown: a table for the top level, one for each section, and one for each list's items."""
    schema = settings_schema()
    sections = schema["$defs"]
    lines = ["## General", "", *_HEAD, *_rows(schema, "")]
    for name, setting in schema["properties"].items():
        if reference := setting.get("$ref") or setting.get("items", {}).get("$ref"):
            prefix = f"{name}." if "$ref" in setting else f"{name}[]."
            section = sections[reference.rpartition("/")[2]]
            lines += ["", f"## {name}", "", *_HEAD, *_rows(section, prefix)]
    return "\n".join(lines)


def _rows(section: Schema, prefix: str) -> Iterator[str]:
    for name, setting in section["properties"].items():
        if prefix or "$ref" not in setting:
            meaning = " ".join(setting.get("description", "").split()).replace("|", r"\|")
            yield f"| `{prefix}{name}` | {_default(setting)} | {_takes(setting)} | {meaning} |"


def _default(setting: Schema) -> str:
    if "default" not in setting:
        return "required"
    value = setting["default"]
    if value in (None, []) or isinstance(value, dict):
        return "none"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _takes(setting: Schema) -> str:
    if "anyOf" in setting:
        return " or ".join(dict.fromkeys(filter(None, map(_takes, setting["anyOf"]))))
    if "enum" in setting or "const" in setting:
        return ", ".join(f"`{choice}`" for choice in setting.get("enum") or [setting["const"]])
    kind = "path" if setting.get("format") == "path" else setting.get("type", "section")
    limits = [f"{word} {setting[limit]}" for limit, word in _LIMITS.items() if limit in setting]
    return " ".join([_KINDS.get(kind, kind), *limits]).replace("array", "list").replace("null", "")
