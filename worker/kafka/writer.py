"""Write messages, and know that they arrived."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, repeat
from operator import length_hint
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from ccrwatch.worker.kafka.clients import new_producer, transaction_timeout_s
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.settings import Settings

ANY_PARTITION = -1

_QUEUE_WAIT_S = 0.005
_METADATA_WAIT_S = 5


def send(producer: Producer, topic: str, partition: int, messages: Iterable[Outgoing]) -> None:
    for key, value, headers in messages:
        send_alike(producer, topic, [key], [value], partition, headers)


def send_alike(
    producer: Producer,
    topic: str,
    keys: Sequence[bytes | None],
    values: Sequence[bytes | None],
    partition: int = ANY_PARTITION,
    headers: Mapping[str, str | bytes] | None = None,
    own_headers: Mapping[str, Sequence[bytes]] | None = None,
) -> None:
    """With no Python run per message. They share `headers`, or each has its own. Waits for room."""
    # Past the key, `produce` takes: partition, callback, on_delivery, timestamp, headers.
    rest: list[Any] = [partition, None, None, 0] if headers or own_headers else [partition]
    rest += [list(headers.items())] if headers else []
    sent, has_looked_again = 0, False
    while sent < len(values):
        unsent = iter(values[sent:] if sent else values)
        pairs = [
            zip(repeat(name), islice(column, sent, None)) for name, column in (own_headers or {}).items()
        ]
        own = [map(list, zip(*pairs, strict=True))] if pairs else []
        try:
            calls = map(
                producer.produce, repeat(topic), unsent, islice(keys, sent, None), *map(repeat, rest), *own
            )
            deque(calls, maxlen=0)
            return
        except BufferError:
            producer.poll(_QUEUE_WAIT_S)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._UNKNOWN_PARTITION or has_looked_again:
                raise
            producer.list_topics(topic, timeout=_METADATA_WAIT_S)  # the topic may have just grown
            has_looked_again = True
        sent = len(values) - length_hint(unsent) - 1


@contextmanager
def transaction(settings: Settings, transactional_id: str) -> Iterator[Producer]:
    """For commands: all that the block sends is committed, or none of it."""
    producer = new_producer(settings, f"{settings.name}-{transactional_id}")
    producer.init_transactions(transaction_timeout_s(settings) + 5)
    producer.begin_transaction()
    try:
        yield producer
    except BaseException as error:
        if not (isinstance(error, KafkaException) and error.args[0].fatal()):
            producer.abort_transaction()
        raise
    producer.commit_transaction()
