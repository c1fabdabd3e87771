"""Records to the input topic."""

from __future__ import annotations

import time

from confluent_kafka import KafkaError, KafkaException, Message

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.writer import send_alike
from ccrwatch.worker.settings import Settings

_BURSTS_A_SECOND = 50
_GIVE_UP_MS = 60_000


class Publisher:
    """Keys each record by its id. `rate` is in records a second."""

    def __init__(self, settings: Settings, layout: Layout, rate: float | None = None) -> None:
        self.sent = 0
        self._topic, self._layout, self._rate = settings.topics.transactions, layout, rate
        self._failures: list[KafkaError] = []
        own = {"on_delivery": self._failed, "message.timeout.ms": _GIVE_UP_MS}
        self._producer = new_producer(settings, None, **own)
        self._started = time.monotonic()

    def publish(self, batch: Batch) -> None:
        burst = max(1, int(self._rate / _BURSTS_A_SECOND)) if self._rate else max(1, len(batch))
        for start in range(0, len(batch), burst):
            if self._rate:
                time.sleep(max(self._started + self.sent / self._rate - time.monotonic(), 0))
            part = batch[start : start + burst]
            rows = encode(part, self._layout)
            values = rows.view(f"V{rows.shape[1]}")[:, 0].tolist()
            send_alike(
                self._producer,
                self._topic,
                part.ids.tolist(),
                values,
                headers={"recipe": self._layout.recipe},
            )
            self.sent += len(part)
            self._producer.poll(0)
            self._raise_failure()

    def flush(self) -> None:
        """Returns once the brokers hold every record."""
        self._producer.flush()
        self._raise_failure()

    def _failed(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self._failures.append(error)

    def _raise_failure(self) -> None:
        if self._failures:
            error = self._failures[0]
            what = f"{self._topic} did not take all of the first {self.sent:,} records: {error.str()}"
            raise KafkaException(KafkaError(error.code(), what))
