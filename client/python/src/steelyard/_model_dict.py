"""A model given as a dict. It is written as TOML, so that the server's one parser checks it."""

import json
import os
from collections.abc import Mapping
from typing import Any

from steelyard._upload import as_patterns
from steelyard.errors import BadInput

_SOURCE_KEYS = {"file", "matrix", "simulate"}
_TABLE_KEYS = _SOURCE_KEYS | {
    "names",
    "where",
    "seed",
    "columns",
    "hdu",
    "key",
    "packed",
    "inverse",
}


def _toml(value: Any, key: str) -> str:
    """Tables are inline: TOML writers move a subtable down, which would reorder the parameters."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return "{" + ", ".join(_pairs(value, key)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_toml(item, key) for item in value) + "]"
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, int | float):
        return repr(value).lower()
    raise BadInput(f"{key}: expected text, a number, a list or a dict, not {type(value).__name__}")


def _pairs(table: Mapping[Any, Any], key: str) -> list[str]:
    return [f"{_toml(str(k), key)} = {_toml(v, f'{key}.{k}')}" for k, v in table.items()]


def _is_settings(table: object) -> bool:
    """Tells {"file": ..., "where": ...} from a dict of columns."""
    if not isinstance(table, Mapping):
        return False
    known = bool(table.keys() & _SOURCE_KEYS) and table.keys() <= _TABLE_KEYS
    return known or any(isinstance(value, str | os.PathLike) for value in table.values())


def split_model_dict(model: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The model's text, and by name the tables in memory, for which the text holds a dummy path."""
    data = {}
    tables = {}
    for name, table in model.get("tables", {}).items():
        tables[name] = settings = dict(table) if _is_settings(table) else {"file": table}
        for key in ("file", "matrix"):
            if key in settings and as_patterns(settings[key]) is None:
                data[name], settings[key] = settings[key], "memory"
    sections = {**model, "tables": tables}
    # A key of the whole file must come before the first heading.
    lines = _pairs({"require": sections.pop("require")}, "model") if "require" in model else []
    for section, entries in sections.items():
        if not isinstance(entries, Mapping):
            raise BadInput(f"{section}: expected a dict, not {type(entries).__name__}")
        lines += [f"[{_toml(section, section)}]", *_pairs(entries, section)]
    return "\n".join(lines), data
