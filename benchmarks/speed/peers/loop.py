"""A transactional consume-and-produce loop, with the worker's client settings and commit size.

python -m benchmarks.speed.peers.loop BOOTSTRAP NAME FEATURES INPUT_TOPIC copy|none|sgd

`none` makes an event of each record with no model, and `sgd` scores and learns too. `copy` reads
nothing but the key and sends one constant event, with no Python run per message: the client's limit.
"""

import gc
import sys
import time
from collections import deque
from itertools import repeat

import msgpack
import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.worker.kafka.clients import new_member, new_producer
from ccrwatch.worker.kafka.reader import MESSAGES_A_CALL
from ccrwatch.worker.settings import Settings

_MESSAGES_A_COMMIT, _COMMIT_S = 65_536, 0.4
_LAYOUT = Layout()
_TIME = slice(_LAYOUT.id_bytes, _LAYOUT.id_bytes + _LAYOUT.time_bytes)


def event(message: Message, score: float, pack=msgpack.Packer().pack) -> bytes:  # noqa: B008
    return pack(
        {
            "id": message.key().decode(),
            "time": int(message.value()[_TIME]),
            "score": score,
            "alert": False,
            "partition": message.partition(),
            "offset": message.offset(),
            "model": "0123456789ab",
        }
    )


def main(bootstrap: str, name: str, features: str, input_topic: str, work: str) -> None:
    settings = Settings(
        bootstrap, name, kafka={"auto.offset.reset": "earliest", "enable.partition.eof": False}
    )
    consumer, producer, model = new_member(settings), new_producer(settings, name), None
    slots = slice(_LAYOUT.prefix_bytes, _LAYOUT.prefix_bytes + int(features))
    gc.set_threshold(100_000)
    producer.init_transactions()
    consumer.subscribe([input_topic])
    while True:
        started, count = time.monotonic(), 0
        while count < _MESSAGES_A_COMMIT and time.monotonic() < started + _COMMIT_S:
            if not (messages := consumer.consume(MESSAGES_A_CALL, 0.1)):
                continue
            if not count:
                producer.begin_transaction()
            count += len(messages)
            scores = repeat(0.5)
            if work == "sgd":
                from benchmarks.speed.peers.sgd import BatchedSgd

                joined = b"".join([message.value()[slots] for message in messages])
                codes = np.frombuffer(joined, np.uint8).reshape(len(messages), -1)
                model = model or BatchedSgd(codes)
                scores = model.step(codes, np.zeros(len(codes), bool)).tolist()
            events = repeat(event(messages[0], 0.5)) if work == "copy" else map(event, messages, scores)
            deque(
                map(producer.produce, repeat(settings.topics.alerts), events, map(Message.key, messages)), 0
            )
        if count:
            offsets = [place for place in consumer.position(consumer.assignment()) if place.offset >= 0]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    main(*sys.argv[1:])
