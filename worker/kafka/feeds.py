"""Look up promoted models and verdicts."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.cases import Case, parse_cases
from ccrwatch.worker.kafka.messages.chunks import Outgoing, Whole, assemble, split
from ccrwatch.worker.kafka.reader import ExpiredError, Reader

_PAGE_OFFSETS = 512
_log = logging.getLogger("ccrwatch")


class Promotion(NamedTuple):
    position: int
    model: Model
    cases_offset: int  # the model has seen every verdict before this


def promotion_messages(model: Model, cases_offset: int, cases_id: str) -> list[Outgoing]:
    headers = {"cases-offset": str(cases_offset), "cases-id": cases_id}
    return split(model.sealed, model.id, model.id, **headers)


class Feeds:
    """For one thread. Partitions mostly want the same model in turn, so recent ones are kept."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.cluster = reader.cluster
        self.topics = reader.cluster.topics
        self._bad_models = 0
        self.promotion_at = lru_cache(maxsize=3)(self._read_promotion)
        self._latest: Promotion | None = None
        self._models_read_to = 0

    def latest_promotion(self, models_end: int | None = None) -> Promotion | None:
        """The last sound one. Reads back from the end, so its cost does not grow with the topic."""
        if models_end is not None and models_end <= self._models_read_to:
            return self._latest
        span = self.cluster.span(self.topics.models, 0)
        floor, length = max(span.start, self._models_read_to), 8
        reported: set[int] = set()
        while floor < span.stop:
            start = max(floor, span.stop - length)
            wholes = list(assemble(self.reader.messages(self.topics.models, 0, range(start, span.stop))))
            if start > floor and wholes and wholes[0].content is None:
                del wholes[0]  # perhaps only cut by where we began
            if found := self._last_sound(wholes, reported):
                self._latest = found
            if found or start == floor:
                break
            length *= 2
        self._models_read_to = span.stop
        return self._latest

    def take_bad_models(self) -> int:
        """How many have been skipped since the last call."""
        skipped, self._bad_models = self._bad_models, 0
        return skipped

    def cases_id(self) -> str:
        return self.cluster.shape(self.topics.cases).topic_id

    def live_model(self) -> Model:
        if promotion := self.latest_promotion():
            return promotion.model
        raise InputError(f"no model is live yet: run `ccrwatch promote MODEL{self.cluster.settings.flags}`")

    def cases(self, span: range, model: Model) -> Iterator[Case]:
        for start in span[::_PAGE_OFFSETS]:
            page = range(start, min(start + _PAGE_OFFSETS, span.stop))
            yield from self._read_page(page, model.layout, model.features)

    def _read_page(self, span: range, layout: Layout, features: int) -> list[Case]:
        try:
            messages = list(self.reader.messages(self.topics.cases, 0, span))
        except ExpiredError:
            start = min(self.cluster.span(self.topics.cases, 0).start, span.stop)
            if start <= span.start:
                raise
            _log.error(f"skipping {self.topics.cases} offsets {span.start} to {start - 1}: they were deleted")
            return self._read_page(range(start, span.stop), layout, features)
        return parse_cases(messages, layout, features)

    def _read_promotion(self, position: int) -> Promotion:
        if self._latest and self._latest.position == position:
            return self._latest
        span = range(position, self.cluster.span(self.topics.models, 0).stop)
        with closing(self.reader.messages(self.topics.models, 0, span)) as messages:
            whole = next(assemble(messages), None)
        if whole is None or whole.position != position:
            raise InputError(f"{self.topics.models} holds no model at offset {position}")
        return _parse_promotion(whole, self.cases_id())

    def _last_sound(self, wholes: list[Whole], reported: set[int]) -> Promotion | None:
        cases_id = self.cases_id()
        for whole in reversed(wholes):
            if whole.position not in reported:
                try:
                    return _parse_promotion(whole, cases_id)
                except InputError as error:
                    reported.add(whole.position)
                    self._bad_models += 1
                    _log.error(f"skipping {self.topics.models} offset {whole.position}: {error}")
        return None


def _parse_promotion(whole: Whole, cases_id: str) -> Promotion:
    cases_offset = whole.headers.get("cases-offset", "")
    if whole.content is None or not cases_offset.isdecimal() or len(cases_offset) > 18:
        raise InputError("not a whole model as `promote` writes it")
    # An offset in an earlier cases topic of that name says nothing of this one.
    seen_until = int(cases_offset) if whole.headers.get("cases-id", cases_id) == cases_id else 0
    return Promotion(whole.position, Model.unseal(whole.content), seen_until)
