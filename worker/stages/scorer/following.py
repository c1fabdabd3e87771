"""The learner's latest word, as all the scorers of a worker hear it, and how far they may run ahead of it."""

from __future__ import annotations

import logging
import time

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.jit import Ints
from ccrwatch.model.scoring.traffic import UNKNOWN_MS
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.chunks import assemble
from ccrwatch.worker.kafka.messages.updates import HEARTBEAT_KEY, Heartbeat, PublishedUpdate, parse_heartbeat
from ccrwatch.worker.kafka.reader import offset_of
from ccrwatch.worker.kafka.tail import Tail
from ccrwatch.worker.kafka.update_log import UpdateLog

_LONGEST_WAIT_S = 12.0  # for a learner that does not move on
_MESSAGES_A_POLL = 64
_MOST_RECIPES = 8
_WITNESSES, _FEWEST_WITNESSES = 31, 8  # records that must agree that time has moved on
_log = logging.getLogger("ccrwatch")


class Following:
    def __init__(self) -> None:
        self.latest: PublishedUpdate | None = None
        self.shadow: PublishedUpdate | None = None
        self.heard_ms = 0  # when the learner last published anything
        self._tail: Tail | None = None
        self._updates: UpdateLog | None = None
        self._chunks: list[Message] = []  # of an update whose last chunk has not come
        self._by_recipe: dict[str, PublishedUpdate | None] = {}  # as looked up under the latest model
        self._beat = Heartbeat(UNKNOWN_MS, UNKNOWN_MS)
        self._waiting_since: float | None = None
        self._has_given_up = False

    def poll(self, feeds: Feeds) -> None:
        try:
            if self._tail is None or self._updates is None:
                self._updates = UpdateLog(feeds)
                self._take(self._updates.latest(), self._updates)
                start = (
                    self.latest.offset if self.latest else feeds.cluster.span(feeds.topics.updates, 0).stop
                )
                self._tail = Tail(feeds.cluster.settings, feeds.topics.updates, start)
            while messages := self._tail.poll(_MESSAGES_A_POLL):
                self._read(messages, self._updates)
        except Exception:
            self.close()
            raise
        if self._waiting_since and time.monotonic() - self._waiting_since > _LONGEST_WAIT_S:
            self._waiting_since, self._has_given_up = None, True
            _log.warning("the learner does not move on, so the backlog is scored with the last update")

    @property
    def horizon_ms(self) -> int:
        """The event time up to which a backlog may be scored."""
        return -UNKNOWN_MS if self._has_given_up else self._beat.horizon_ms

    def first_too_early(self, times_ms: Ints) -> int | None:
        """The first record of a backlog that must wait. A stray timestamp does not count."""
        for row in np.flatnonzero(times_ms[: max(len(times_ms) - _FEWEST_WITNESSES, 0)] > self.horizon_ms):
            witnesses_ms = sorted(times_ms[row : row + _WITNESSES].tolist())
            own_ms, witnessed_ms = times_ms[row], witnesses_ms[len(witnesses_ms) // 2]
            if witnessed_ms > self.horizon_ms and own_ms <= witnessed_ms:
                self._waiting_since = self._waiting_since or time.monotonic()
                return int(row)
        return None

    def last_update_for(self, recipe: str) -> PublishedUpdate | None:
        if self.latest and self.latest.update.model.layout.recipe == recipe:
            return self.latest
        if self._updates and recipe not in self._by_recipe and len(self._by_recipe) < _MOST_RECIPES:
            self._by_recipe[recipe] = self._updates.last_for(recipe)
        return self._by_recipe.get(recipe)

    def close(self) -> None:
        if self._tail:
            self._tail.close()
        self.latest, self.shadow, self._tail, self._chunks = None, None, None, []

    def _read(self, messages: list[Message], updates: UpdateLog) -> None:
        for message in messages:
            self.heard_ms = message.timestamp()[1]
            if message.key() != HEARTBEAT_KEY:
                self._chunks.append(message)
            elif (beat := parse_heartbeat(message)) and beat != self._beat:
                self._beat, self._waiting_since, self._has_given_up = beat, None, False
        wholes = list(assemble(self._chunks))
        unfinished = wholes[-1].position if wholes and wholes[-1].content is None else None
        self._chunks = [
            each for each in self._chunks if unfinished is not None and offset_of(each) >= unfinished
        ]
        complete = (each for each in reversed(wholes) if each.content is not None)
        newer = (each for each in complete if not self.latest or each.position > self.latest.offset)
        self._take(next(filter(None, map(updates.parse, newer)), None), updates)

    def _take(self, published: PublishedUpdate | None, updates: UpdateLog) -> None:
        if published:
            if self.latest and self.latest.model_position != published.model_position:
                self._by_recipe = {}
            self.latest, self.shadow = published, updates.shadow_in(published)
