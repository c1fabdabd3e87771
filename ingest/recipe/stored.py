"""A recipe's settings and features as JSON that a person can read."""

from __future__ import annotations

import json
from dataclasses import fields
from typing import Any

from ccrwatch.ingest.recipe.features import (
    BOOLEAN,
    DATE,
    NOMINAL,
    NUMERIC,
    ORDINAL,
    RELATIVE_DATE,
    TIME_OF_DAY,
    Feature,
    Levels,
    Scale,
)
from ccrwatch.ingest.tables.moments import (
    USUAL_LAST_YEAR,
)

# Left out while they have these values, so that a recipe which uses none of them keeps its text.
_UNSAID: dict[str, object] = {
    "words": {},
    "hashed": {},
    "last_year": USUAL_LAST_YEAR,
    "entities": (),
    "carry": (),
}
_UNSAID |= {"amount": None, "zone": "UTC", "salt": "", "history_version": 0}


def as_json(settings: dict[str, Any]) -> str:
    features = ",\n".join(f"    {{\n{_json_lines(as_dict(each), 6)}\n    }}" for each in settings["features"])
    others = {name: value for name, value in settings.items() if name != "features"}
    return f'{{\n{_json_lines(others, 2)},\n  "features": [\n{features}\n  ]\n}}\n'


def as_dict(rules: Any) -> dict[str, Any]:
    settings = {each.name: getattr(rules, each.name) for each in fields(rules)}
    return {name: value for name, value in settings.items() if name not in _UNSAID or value != _UNSAID[name]}


def _json_lines(settings: dict[str, Any], indent: int) -> str:
    """A line per setting: 200 bins on a line each would bury everything else."""
    return ",\n".join(
        f'{" " * indent}"{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in settings.items()
    )


def feature_from(rules: dict[str, Any]) -> Feature:
    if rules["kind"] in (NOMINAL, ORDINAL, BOOLEAN):
        rules["levels"], rules["hashed"] = _by_code(rules["levels"]), _by_code(rules.get("hashed", {}))
        return Levels(**rules)
    if rules["kind"] not in (NUMERIC, DATE, RELATIVE_DATE, TIME_OF_DAY):
        raise ValueError(f"{rules['kind']!r} is not a kind of feature")
    for name in ("top_values", "bins"):
        rules[name] = {int(code): float(value) for code, value in rules[name].items()}
    rules["maximum"] = float(rules["maximum"])
    rules["words"] = _by_code(rules.get("words", {}))
    return Scale(**rules)


def _by_code(rules: dict[str, Any]) -> dict[int, Any]:
    return {int(code): rule for code, rule in rules.items()}
