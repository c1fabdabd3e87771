"""Quix Streams, exactly once, with Vowpal Wabbit. It runs in an environment of its own.

python quix.py BOOTSTRAP NAME FEATURES INPUT_TOPIC
"""

import sys

import msgpack
import vowpalwabbit
from quixstreams import Application

_PREFIX_BYTES = 57


def main(bootstrap: str, name: str, features: str, input_topic: str) -> None:
    application = Application(
        bootstrap,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        producer_extra_config={"compression.type": "lz4"},
        loglevel="WARNING",
    )
    model = vowpalwabbit.Workspace("--quiet --sgd --loss_function logistic --link logistic")
    words = [[f"{slot}:{code / 100 - 1:.2f}" for code in range(256)] for slot in range(int(features))]

    def score(record: bytes) -> bytes:
        example = model.parse("-1 | " + " ".join(map(list.__getitem__, words, record[_PREFIX_BYTES:])))
        model.learn(example)  # which predicts first
        event = {"id": record[:36].decode().rstrip(), "score": example.get_simplelabel_prediction()}
        model.finish_example(example)
        return msgpack.packb(event)

    records = application.dataframe(application.topic(input_topic, value_deserializer="bytes"))
    records.apply(score).to_topic(application.topic(f"{name}.alerts", value_serializer="bytes"))
    application.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
