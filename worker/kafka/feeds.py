"""Look up promoted models and verdicts."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.cases import Case, parse_cases
from ccrwatch.worker.kafka.messages.chunks import Outgoing, Whole, assemble, split
from ccrwatch.worker.kafka.reader import ExpiredError, Reader, offset_of

_FIRST_WINDOW = 8  # offsets
_in_use: WeakValueDictionary[bytes, Model] = WeakValueDictionary()  # by its bytes' hash
_log = logging.getLogger("ccrwatch")


class Action(StrEnum):
    """What an entry of the models topic does."""

    PROMOTE = "promote"
    ROLLBACK = "rollback"
    SHADOW = "shadow"
    END_SHADOW = "end-shadow"


class Promotion(NamedTuple):
    """A *lineage* is one learner, from its start in a file through any changes of policy and role."""

    position: int
    model: Model
    cases_offset: int  # the model's file has seen every verdict before this
    lineage: int  # the position at which its learner started from the file
    action: Action
    published_ms: int
    shadow_position: int | None  # of a shadow that goes on beside it
    returns_to: int | None  # the position that a rollback repeats

    @property
    def starts_anew(self) -> bool:
        return self.lineage == self.position


class Lineup(NamedTuple):
    live: Promotion | None = None
    shadow: Promotion | None = None
    read_to: int = 0  # in the models topic


def promotion_messages(
    model: Model, cases_offset: int, cases_id: str, action: Action = Action.PROMOTE, **positions: int | None
) -> list[Outgoing]:
    """`positions` are `lineage`, `shadow` and `returns_to`. Release 0.1 wrote none, and no action."""
    headers = {"cases-offset": str(cases_offset), "cases-id": cases_id, "action": action.value}
    headers |= {name.replace("_", "-"): str(value) for name, value in positions.items() if value is not None}
    return split(model.sealed, model.id, model.id, **headers)


def end_of_shadow_messages() -> list[Outgoing]:
    return split(b"\0", Action.END_SHADOW, Action.END_SHADOW, action=Action.END_SHADOW.value)


def ends_shadow(whole: Whole) -> bool:
    return whole.headers.get("action") == Action.END_SHADOW


class Feeds:
    """For one thread. Partitions mostly want the same model in turn, so recent ones are kept."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.cluster = reader.cluster
        self.topics = reader.cluster.topics
        self._bad_models = 0
        self.promotion_at = lru_cache(maxsize=3)(self._read_promotion)
        self._lineup = Lineup()

    def latest_promotion(self, models_end: int | None = None) -> Promotion | None:
        """The live model's."""
        return self.lineup(models_end).live

    def lineup(self, models_end: int | None = None) -> Lineup:
        """Reads back from the end to the last sound live model, so its cost does not grow with the topic."""
        known = self._lineup
        if models_end is not None and models_end <= known.read_to:
            return known
        span = self.cluster.span(self.topics.models, 0)
        live, shadows = known.live, list[Promotion | None]()  # the latest word on the shadow comes first
        for whole in self._newest_first(range(max(span.start, known.read_to), span.stop)):
            if ends_shadow(whole):
                shadows.append(None)
            elif shadows and whole.headers.get("action") == Action.SHADOW:
                continue
            elif (promotion := self.sound_promotion(whole)) and promotion.action == Action.SHADOW:
                shadows.append(promotion)
            elif promotion:
                live, shadows = promotion, shadows or [self._shadow_beside(promotion)]
                break
        self._lineup = Lineup(live, shadows[0] if shadows else known.shadow, span.stop)
        return self._lineup

    def sound_promotion(self, whole: Whole) -> Promotion | None:
        try:
            return _parse_promotion(whole, self.cases_id())
        except InputError as error:
            self._bad_models += 1
            _log.error(f"skipping {self.topics.models} offset {whole.position}: {error}")
            return None

    def take_bad_models(self) -> int:
        """How many have been skipped since the last call."""
        skipped, self._bad_models = self._bad_models, 0
        return skipped

    def cases_id(self) -> str:
        return self.cluster.shape(self.topics.cases).topic_id

    def live_promotion(self) -> Promotion:
        if promotion := self.latest_promotion():
            return promotion
        raise InputError(f"no model is live yet: run `ccrwatch promote MODEL{self.cluster.settings.flags}`")

    def live_model(self) -> Model:
        return self.live_promotion().model

    def cases(self, span: range, model: Model) -> Iterator[Case]:
        topic = self.topics.cases
        while span:
            try:
                for _, messages in self.reader.read(topic, {0: span}):
                    yield from parse_cases(messages, model.layout, model.features)
                    span = range(offset_of(messages[-1]) + 1, span.stop)
                return
            except ExpiredError:
                start = min(self.cluster.span(topic, 0).start, span.stop)
                if start <= span.start:
                    raise
                _log.error(f"skipping {topic} offsets {span.start} to {start - 1}: they were deleted")
                span = range(start, span.stop)

    def _newest_first(self, unread: range) -> Iterator[Whole]:
        length = _FIRST_WINDOW
        while unread:
            window = unread[-length:]
            wholes = list(assemble(self.reader.messages(self.topics.models, 0, window)))
            if window != unread and wholes and wholes[0].content is None:
                del wholes[0]  # perhaps only cut by where we began
            yield from reversed(wholes)
            if window == unread:
                return
            unread, length = range(unread.start, wholes[0].position if wholes else unread.stop), length * 2

    def _shadow_beside(self, live: Promotion) -> Promotion | None:
        if live.shadow_position is not None:
            with suppress(InputError):
                return self.promotion_at(live.shadow_position)
        return None

    def _read_promotion(self, position: int) -> Promotion:
        for known in (self._lineup.live, self._lineup.shadow):
            if known and known.position == position:
                return known
        span = range(position, self.cluster.span(self.topics.models, 0).stop)
        with closing(self.reader.messages(self.topics.models, 0, span)) as messages:
            whole = next(assemble(messages), None)
        if whole is None or whole.position != position:
            raise InputError(f"{self.topics.models} holds no model at offset {position}")
        return _parse_promotion(whole, self.cases_id())


def _parse_promotion(whole: Whole, cases_id: str) -> Promotion:
    headers = whole.headers
    cases_offset, lineage, shadow, returns_to = (
        int(text) if (text := headers.get(name, "")).isdecimal() and len(text) <= 18 else None
        for name in ("cases-offset", "lineage", "shadow", "returns-to")
    )
    action = headers.get("action", Action.PROMOTE)
    if whole.content is None or cases_offset is None or action not in list(Action):
        raise InputError("not a whole model as `promote` writes it")
    return Promotion(
        whole.position,
        _model_in(whole.content),
        # An offset in an earlier cases topic of that name says nothing of this one.
        cases_offset if headers.get("cases-id", cases_id) == cases_id else 0,
        whole.position if lineage is None else lineage,
        Action(action),
        whole.published_ms,
        shadow,
        returns_to,
    )


def _model_in(sealed: bytes) -> Model:
    """A worker's threads each read the topic, and share what they find, since a wide model takes 20 MB."""
    digest = hashlib.sha256(sealed).digest()
    return _in_use.get(digest) or _in_use.setdefault(digest, Model.unseal(sealed))
