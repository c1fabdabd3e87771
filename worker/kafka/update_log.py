"""Look up the learner's updates."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import islice

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.chunks import Whole, assemble
from ccrwatch.worker.kafka.messages.updates import (
    HEARTBEAT_KEY,
    PublishedUpdate,
    parse_update,
    restore_update,
)

_FIRST_WINDOW, _RECENT = 16, 50_000  # offsets; heartbeats alone fill the second in a day
_MOST_FETCHED, _MOST_FETCHED_BYTES = 128, 2 * 2**20
_log = logging.getLogger("ccrwatch")


class UpdateLog:
    """For one thread. Partitions mostly want the same updates in turn, so recent reads are kept."""

    def __init__(self, feeds: Feeds) -> None:
        self.feeds = feeds
        self.at = lru_cache(maxsize=32)(self._read)
        self._topic = feeds.topics.updates
        self._latest: PublishedUpdate | None = None
        self._read_to = 0
        self._fetched: dict[int, Whole] = {}

    def latest(self) -> PublishedUpdate | None:
        span = self.feeds.cluster.span(self._topic, 0)
        self._latest = next(self._backwards(span[max(self._read_to - span.start, 0) :]), self._latest)
        self._read_to = span.stop
        return self._latest

    def last_for(self, recipe: str) -> PublishedUpdate | None:
        recent = self._backwards(self.feeds.cluster.span(self._topic, 0)[-_RECENT:])
        return next((each for each in recent if each.update.model.layout.recipe == recipe), None)

    def _backwards(self, span: range) -> Iterator[PublishedUpdate]:
        """The sound ones. It reads back from the end, so its cost does not grow with the topic."""
        length = _FIRST_WINDOW
        while span:
            messages = self.feeds.reader.messages(self._topic, 0, span[-length:])
            wholes = assemble(each for each in messages if each.key() != HEARTBEAT_KEY)
            complete = [whole for whole in wholes if whole.content is not None]
            yield from filter(None, map(self.parse, reversed(complete)))
            if length >= len(span):
                return
            span, length = range(span.start, complete[0].position) if complete else span, length * 2

    def parse(self, whole: Whole) -> PublishedUpdate | None:
        try:
            return self._parse(whole)
        except NewerFormatError:
            raise
        except InputError as error:
            _log.error(f"skipping {self._topic} offset {whole.position}: {error}")
            return None

    def shadow_in(self, published: PublishedUpdate) -> PublishedUpdate | None:
        try:
            return (
                restore_update(published.offset, published.shadow, self._model_at)
                if published.shadow
                else None
            )
        except InputError as error:
            _log.error(f"skipping the shadow in {self._topic} offset {published.offset}: {error}")
            return None

    def _read(self, offset: int) -> PublishedUpdate:
        if self._latest and self._latest.offset == offset:
            return self._latest
        if offset not in self._fetched:
            self._fetch(offset)
        if offset not in self._fetched:
            raise InputError(f"{self._topic} holds no update at offset {offset}")
        return self._parse(self._fetched[offset])

    def _fetch(self, offset: int) -> None:
        """A replay soon wants the next ones too, and each new read costs several trips to the broker."""
        span, size_bytes = range(offset, self.feeds.cluster.span(self._topic, 0).stop), 0
        self._fetched = {}
        with closing(self.feeds.reader.messages(self._topic, 0, span)) as messages:
            for whole in islice(assemble(messages), _MOST_FETCHED):
                if whole.content is not None:
                    self._fetched[whole.position] = whole
                    size_bytes += len(whole.content)
                if size_bytes > _MOST_FETCHED_BYTES:
                    return

    def _parse(self, whole: Whole) -> PublishedUpdate:
        return parse_update(whole, self._model_at)

    def _model_at(self, position: int) -> Model:
        return self.feeds.promotion_at(position).model
