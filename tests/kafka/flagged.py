"""Alerts as a scorer writes them to the flagged topic, for tests that need no worker."""

import msgpack


def flagged(bank, row, **fields):
    """The keyword arguments of `Producer.produce` for an alert on one of the bank's live records."""
    message = bank.messages(row, row + 1)[0]
    event = {
        "id": message["key"].decode(),
        "time": int(bank.records.times_ms[row]),
        "score": 0.5,
        "alert": True,
        "partition": 0,
        "offset": row,
        "model": "0123456789ab",
        "reasons": [{"feature": "amount", "value": "over 100", "contribution": 2.0}],
        "baseline": -2.0,
        "other": 0.0,
        "record": message["value"],
    }
    packed = msgpack.packb(event | fields)
    return {"key": message["key"], "value": packed, "headers": {"recipe": bank.layout.recipe}}
