"""Quix Streams' side of windows.py. It runs in an environment of its own.

python quix_windows.py BOOTSTRAP NAME FEATURES INPUT_TOPIC STATE_FOLDER
"""

import struct
import sys
from datetime import datetime

import orjson
from quixstreams import Application, State

_WINDOWS_S = (3600, 86_400, 7 * 86_400)
_STATE, _TOTALS = struct.Struct(">" + "qqd" * 3), struct.Struct(">" + "qd" * 6)
_NEW = bytes(_STATE.size)


def parse(value: bytes) -> dict:
    payment = orjson.loads(value)
    payment["time"], payment["totals"] = int(datetime.fromisoformat(payment["time"]).timestamp()), []
    return payment


def add(payment: dict, state: State) -> None:
    windows = list(_STATE.unpack(state.get_bytes("w") or _NEW))
    for at, length_s in zip((0, 3, 6), _WINDOWS_S, strict=True):
        if windows[at] != (window := payment["time"] // length_s):
            windows[at : at + 3] = window, 0, 0.0
        windows[at + 1] += 1
        windows[at + 2] += payment["amount"]
        payment["totals"] += windows[at + 1 : at + 3]
    state.set_bytes("w", _STATE.pack(*windows))


def main(bootstrap: str, name: str, _features: str, input_topic: str, state_folder: str) -> None:
    application = Application(
        bootstrap,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        producer_extra_config={"compression.type": "lz4"},
        state_dir=state_folder,
        loglevel="WARNING",
    )
    payments = application.dataframe(application.topic(input_topic, value_deserializer="bytes")).apply(parse)
    by_card = payments.update(add, stateful=True)
    by_terminal = by_card.group_by("terminal").update(
        add, stateful=True
    )  # one partition: no repartition topic
    totals = by_terminal.apply(lambda payment: _TOTALS.pack(*payment["totals"]))
    totals.to_topic(application.topic(f"{name}.alerts", key_serializer="str", value_serializer="bytes"))
    application.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
