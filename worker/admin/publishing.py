"""Records to the input topic, and events to the raw one."""

from __future__ import annotations

import time
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Message

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.messages.columns import RECIPE
from ccrwatch.worker.kafka.writer import send_alike
from ccrwatch.worker.settings import Settings

_BURSTS_A_SECOND = 50
_GIVE_UP_MS = 60_000


class Sender:
    """`rate` is in messages a second."""

    def __init__(self, settings: Settings, topic: str, rate: float | None = None) -> None:
        self.sent, self.topic, self._rate = 0, topic, rate
        self._failures: list[KafkaError] = []
        own = {"on_delivery": self._failed, "message.timeout.ms": _GIVE_UP_MS}
        self._producer = new_producer(settings, None, **own)
        self._started = time.monotonic()

    def send(
        self, keys: Sequence[bytes | None], values: Sequence[bytes], headers: dict[str, str] | None = None
    ) -> None:
        burst = max(1, int(self._rate / _BURSTS_A_SECOND)) if self._rate else max(1, len(values))
        for start in range(0, len(values), burst):
            if self._rate:
                time.sleep(max(self._started + self.sent / self._rate - time.monotonic(), 0))
            part = slice(start, start + burst)
            send_alike(self._producer, self.topic, keys[part], values[part], headers=headers)
            self.sent += len(values[part])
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
            what = f"{self.topic} did not take all of the first {self.sent:,} records: {error.str()}"
            raise KafkaException(KafkaError(error.code(), what))


class Publisher(Sender):
    """Keys each record by its id."""

    def __init__(self, settings: Settings, layout: Layout, rate: float | None = None) -> None:
        super().__init__(settings, settings.topics.transactions, rate)
        self._layout = layout

    def publish(self, batch: Batch) -> None:
        rows = encode(batch, self._layout)
        values = rows.view(f"V{rows.shape[1]}")[:, 0].tolist()
        self.send(batch.ids.tolist(), values, {RECIPE: self._layout.recipe})
