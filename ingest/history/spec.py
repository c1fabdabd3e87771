"""What a history tracks, as a recipe stores it, and the features that follow from that."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from itertools import combinations
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import measures
from ccrwatch.ingest.history.features import Feature
from ccrwatch.ingest.history.measures import Measure
from ccrwatch.ingest.jit import Ints

# Raise this with any change to a feature's value, a row's layout or a hash.
VERSION = 2
MAX_ENTITIES = 8
FULLY_PAIRED = 4  # later entities are paired with the first alone

Kind = tuple[str, ...]  # an entity's column, or a pair's two in sorted order


@dataclass(frozen=True)
class Specification:
    """With no entity, the features are the hour and the weekday.

    >>> [feature.id for feature in Specification(("card",), "amount").features[:4]]
    ['hour', 'weekday', 'card_count_10m', 'card_count_1h']
    """

    entities: tuple[str, ...] = ()  # columns
    amount: str | None = None  # a column
    zone: str = "UTC"
    salt: str = ""  # for the hashes of entities

    def __post_init__(self) -> None:
        if len(self.entities) > MAX_ENTITIES:
            raise InputError(f"{len(self.entities)} entities are more than the limit of {MAX_ENTITIES}")
        for column, uses in Counter([*self.entities, self.amount]).items():
            if uses > 1:
                raise InputError(f"the column {column!r} is named twice among the entities and the amount")
        for name, uses in Counter(feature.id for feature in self.features).items():
            if uses > 1:
                raise InputError(f"two entities would share the feature {name}: rename one of the columns")
        try:
            ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise InputError(f"zone {self.zone!r} is not a time zone such as Europe/Amsterdam") from None

    def to_dict(self) -> dict[str, Any]:
        return {"version": VERSION, **asdict(self), "entities": list(self.entities)}

    @staticmethod
    def from_dict(stored: object) -> Specification:
        names = {"version", *(field.name for field in fields(Specification))}
        if isinstance(stored, dict) and stored.get("version", VERSION) != VERSION:
            raise InputError(f"the history is of version {stored['version']!r}; this release reads {VERSION}")
        if not isinstance(stored, dict) or stored.keys() != names:
            raise InputError(f"the history must have exactly the keys {', '.join(sorted(names))}")
        entities, amount, zone, salt = stored["entities"], stored["amount"], stored["zone"], stored["salt"]
        texts = (
            [*entities, zone, salt, "" if amount is None else amount] if isinstance(entities, list) else [0]
        )
        if not all(isinstance(text, str) for text in texts):
            raise InputError("the history's entities must be a list of texts, and its other settings text")
        return Specification(tuple(entities), amount, zone, salt)

    @cached_property
    def pairs(self) -> tuple[Kind, ...]:
        return tuple(
            tuple(sorted((left, right)))
            for (first, left), (second, right) in combinations(enumerate(self.entities), 2)
            if first == 0 or second < FULLY_PAIRED
        )

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """State is kept apart for each of these."""
        return (*((column,) for column in self.entities), *self.pairs)

    def kinds_shared_with(self, other: Specification) -> tuple[Kind, ...]:
        """Those whose state serves both. Another amount or salt leaves none."""
        is_alike = (self.amount, self.salt) == (other.amount, other.salt)
        return tuple(kind for kind in self.kinds if is_alike and kind in other.kinds)

    @property
    def measures(self) -> int:
        """How many features each entity has."""
        return measures.MEASURES_WITHOUT_AMOUNT if self.amount is None else len(Measure)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """In the order of `History.update`'s columns."""
        listed = [Feature("hour", measures.HOUR), Feature("weekday", measures.WEEKDAY)]
        for column in self.entities:
            for measure in list(Measure)[: self.measures]:
                listed.append(
                    Feature(_identifier(column, measure.name.lower()), measures.WORDINGS[measure], column)
                )
        for left, right in self.pairs:
            first, second = sorted((left, right), key=self.entities.index)
            listed.append(Feature(_identifier(first, second, "count_30d"), measures.MEETINGS, first, second))
            for one, other in ((left, right), (right, left)):
                listed.append(
                    Feature(_identifier(one, "new", other, "1d"), measures.NEW_PARTNERS, one, other)
                )
            for one, other in ((left, right), (right, left)) if self.amount else ():
                listed.append(
                    Feature(_identifier(one, other, "misfit_1d"), measures.PARTNER_MISFIT, one, other)
                )
                listed.append(
                    Feature(_identifier(one, other, "excess_1d"), measures.PARTNER_EXCESS, one, other)
                )
        return tuple(listed)

    @cached_property
    def topics(self) -> tuple[Ints, ...]:
        """The places of features that are one measure over several spans."""
        places = defaultdict(list)
        for place, feature in enumerate(self.features):
            places[re.sub(r"_\d+[mhd]$", "", feature.id)].append(place)
        return tuple(np.array(each) for each in places.values() if len(each) > 1)


def _identifier(*words: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", "_".join(words))
