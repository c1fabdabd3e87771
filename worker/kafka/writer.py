"""Write messages, and know that they arrived."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, repeat
from operator import length_hint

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
) -> None:
    """Messages that share their headers, with no Python run per message. Waits while the queue is full."""
    # Past the key, `produce` takes: partition, callback, on_delivery, timestamp, headers.
    rest = [partition, None, None, 0, list(headers.items())] if headers else [partition]
    sent, has_looked_again = 0, False
    while sent < len(values):
        unsent = iter(values[sent:] if sent else values)
        try:
            calls = map(producer.produce, repeat(topic), unsent, islice(keys, sent, None), *map(repeat, rest))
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
