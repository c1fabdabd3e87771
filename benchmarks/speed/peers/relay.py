"""The Kafka client's part of the raw path, and nothing else: the limit of any design on that client.

python -m benchmarks.speed.peers.relay BOOTSTRAP NAME 0 INPUT_TOPIC RECORDS_TOPIC read|skip

For each raw event it sends one constant record with a record's headers, and one constant event. With
`read` it consumes the records, as a scorer does. With `skip` it does not, as if the history scored them.
"""

import gc
import sys
from collections import deque
from itertools import repeat

from confluent_kafka import Message, TopicPartition

from ccrwatch.worker.kafka.clients import new_member, new_producer, new_reader
from ccrwatch.worker.kafka.reader import MESSAGES_A_CALL
from ccrwatch.worker.kafka.writer import send_alike
from ccrwatch.worker.settings import Settings

_EVENTS_A_COMMIT = 32_768
_RECORD, _EVENT, _HEADERS = (
    bytes(130),
    bytes(100),
    {"recipe": "r", "context": bytes(60), "details": bytes(340)},
)


def main(bootstrap: str, name: str, _: str, input_topic: str, records_topic: str, records: str) -> None:
    settings = Settings(
        bootstrap, name, kafka={"auto.offset.reset": "earliest", "enable.partition.eof": False}
    )
    consumer, reader, producer = new_member(settings), new_reader(settings), new_producer(settings, name)
    gc.set_threshold(100_000)
    producer.init_transactions()
    consumer.subscribe([input_topic])
    if records == "read":
        reader.assign([TopicPartition(records_topic, 0, 0)])

    def send_events(messages: list[Message]) -> None:
        keys = map(Message.key, messages)
        deque(map(producer.produce, repeat(settings.topics.alerts), repeat(_EVENT), keys), maxlen=0)

    while True:
        producer.begin_transaction()
        count = 0
        while count < _EVENTS_A_COMMIT and (raw := consumer.consume(MESSAGES_A_CALL, 0.1)):
            count += len(raw)
            send_alike(
                producer, records_topic, list(map(Message.key, raw)), [_RECORD] * len(raw), headers=_HEADERS
            )
            if records == "skip":
                send_events(raw)
        while records == "read" and (made := reader.consume(MESSAGES_A_CALL, 0.01)):
            deque(map(Message.headers, made), maxlen=0)
            send_events(made)
        offsets = [place for place in consumer.position(consumer.assignment()) if place.offset >= 0]
        if offsets:
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    main(*sys.argv[1:])
