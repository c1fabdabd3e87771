"""The features file: JSON that holds all it takes to evaluate its features."""

import json
import math
import re
from typing import Any, NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.formulas.parsing import parse
from ccrwatch.model.formulas.primitives import MAX_MAGNITUDE, Scale
from ccrwatch.model.formulas.tree import Feature, InadmissibleError, Variable, is_number
from ccrwatch.model.formulas.words import words

FORMAT, FORMAT_VERSION = "ccrwatch-features", 1
MAX_BYTES = 4 * 2**20
MAX_FEATURES = 100
MAX_VARIABLES = 1000

_SCALES = (Scale.NOMINAL, Scale.ORDINAL, Scale.LINEAR)
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


class FeatureSet(NamedTuple):
    recipe_name: str
    c: float  # the chance that a case is labelled, as the search took it
    features: tuple[Feature, ...]

    @property
    def variables(self) -> list[Variable]:
        used = {variable for feature in self.features for variable in feature.tree.variables}
        return sorted(used, key=lambda variable: variable.slot)


def to_json(chosen: FeatureSet) -> str:
    """A line for each feature and each variable."""
    head = {"format": FORMAT, "version": FORMAT_VERSION, "recipe": chosen.recipe_name, "c": chosen.c}
    features = ",\n".join(f"    {_dump(_feature_entry(feature))}" for feature in chosen.features)
    variables = ",\n".join(f'    "{v.text}": {_dump(_variable_entry(v))}' for v in chosen.variables)
    fields = [f'"{key}": {_dump(value)}' for key, value in head.items()]
    fields += [f'"features": [\n{features}\n  ]', f'"variables": {{\n{variables}\n  }}']
    return "{\n  " + ",\n  ".join(fields) + "\n}\n"


def from_json(text: str) -> FeatureSet:
    content = _load(text)
    entries = _field(content, "features", list, "the features file")
    described = _field(content, "variables", dict, "the features file")
    if len(entries) > MAX_FEATURES or len(described) > MAX_VARIABLES:
        raise InputError(
            f"a features file is limited to {MAX_FEATURES} features and {MAX_VARIABLES:,} variables"
        )
    c = _number(content.get("c"), "c")
    if not 0 < c <= 1:
        raise InputError("c must be above 0 and at most 1")
    variables = {key: _variable(key, entry) for key, entry in described.items()}
    features = (_feature(entry, f"feature {number}", variables) for number, entry in enumerate(entries, 1))
    return FeatureSet(_field(content, "recipe", str, "the features file"), c, tuple(features))


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _feature_entry(feature: Feature) -> dict[str, object]:
    cut = {"cut": [feature.low, feature.high]} if feature != Feature(feature.tree) else {}
    return {"words": words(feature.tree), "formula": feature.tree.text, **cut}


def _variable_entry(variable: Variable) -> dict[str, object]:
    entry: dict[str, object] = {"name": variable.name, "scale": variable.scale, "labels": variable.labels}
    if variable.scale != Scale.NOMINAL:
        entry["fill"] = variable.fill
        entry["values"] = [None if math.isnan(value) else value for value in variable.values.tolist()]
    return entry


def _load(text: str) -> dict[str, Any]:
    if len(text) > MAX_BYTES:
        raise InputError(f"the features file is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        content = json.loads(text)
    except RecursionError as error:
        raise InputError("not a features file: its JSON is nested too deeply") from error
    except ValueError as error:
        raise InputError(f"not a features file: {error}") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError("not a features file: `ccrwatch features` writes one")
    if content.get("version") != FORMAT_VERSION:
        raise InputError(
            f"the features file has format version {content.get('version')!r:.20} "
            f"and this ccrwatch reads {FORMAT_VERSION}"
        )
    return content


def _feature(entry: object, place: str, variables: dict[str, Variable]) -> Feature:
    try:
        tree = parse(_field(entry, "formula", str, place), variables)
    except InadmissibleError as error:
        raise InputError(f"{place}: {error}") from error
    if not is_number(tree):
        raise InputError(f"{place}: a feature must be one linear or binary column")
    if isinstance(entry, dict) and "cut" not in entry:
        return Feature(tree)
    cut = [_number(end, f"{place}: each end of the cut") for end in _field(entry, "cut", list, place)]
    if len(cut) != 2 or cut[0] > cut[1]:
        raise InputError(f"{place}: the cut must be a low and a high number")
    return Feature(tree, *cut)


def _variable(key: str, entry: Any) -> Variable:
    place = f"variable {key!r:.20}"
    if not re.fullmatch(r"F(?!0000)([0-9]{4}|[1-9][0-9]{4,5})", key):
        raise InputError(f"{place}: not a slot's name, such as F0012")
    scale, labels = _field(entry, "scale", str, place), _field(entry, "labels", dict, place)
    if scale not in _SCALES:
        raise InputError(f"{place}: the scale must be nominal, ordinal or linear")
    if not set(labels) <= set(map(str, range(CODES))) or not all(isinstance(v, str) for v in labels.values()):
        raise InputError(f"{place}: labels must give text for codes from 0 to {CODES - 1}")
    values, fill = np.full(CODES, np.nan), 0.0
    if scale != Scale.NOMINAL:
        listed = _field(entry, "values", list, place)
        if len(listed) != CODES:
            raise InputError(f"{place}: it needs {CODES} values, one for each code, and has {len(listed)}")
        values[:] = [np.nan if value is None else _number(value, f"{place}: each value") for value in listed]
        fill = _number(entry.get("fill"), f"{place}: fill")
    name = _field(entry, "name", str, place)
    return Variable(
        int(key[1:]) - 1, name, Scale(scale), values, fill, {int(k): v for k, v in labels.items()}
    )


def _field(entry: object, key: str, kind: type, place: str) -> Any:
    if not isinstance(entry, dict) or not isinstance(entry.get(key), kind):
        raise InputError(f'{place}: "{key}" is missing or is not {_KINDS[kind]}')
    return entry[key]


def _number(value: object, what: str) -> float:
    if not isinstance(value, int | float) or not abs(value) <= MAX_MAGNITUDE:
        raise InputError(f"{what} must be a number within ±{MAX_MAGNITUDE:g}")
    return float(value)
