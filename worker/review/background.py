"""An answer that takes too long for a page to wait for."""

from __future__ import annotations

import time
from collections.abc import Callable
from threading import Lock, Thread
from typing import Generic, TypeVar

from confluent_kafka import KafkaException

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.review.wording import cause

Answer = TypeVar("Answer")

_REST_TO_WORK = 10  # so that slow work leaves most of the time to the queue


class Background(Generic[Answer]):
    """Works it out anew in a thread, but only while someone asks, and at most `every_s`."""

    def __init__(self, work: Callable[[], Answer], every_s: float) -> None:
        self.failure = ""  # of the last try
        self._work, self._every_s = work, every_s
        self._answer: Answer | None = None
        self._due_at = 0.0
        self._working = Lock()

    def latest(self, wait_s: float = 0) -> Answer | None:
        if time.monotonic() >= self._due_at and self._working.acquire(blocking=False):
            (thread := Thread(target=self._renew, daemon=True)).start()
            thread.join(wait_s)
        return self._answer

    def _renew(self) -> None:
        started_s = time.thread_time()
        try:
            self._answer, self.failure = self._work(), ""
        except (InputError, KafkaException, TimeoutError) as error:
            self.failure = cause(error)
        finally:
            rest_s = _REST_TO_WORK * (time.thread_time() - started_s)
            self._due_at = time.monotonic() + max(self._every_s, rest_s)
            self._working.release()
