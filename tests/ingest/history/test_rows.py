import numpy as np
import pytest

from ccrwatch.ingest.history import Events, Verdicts
from ccrwatch.ingest.history.rows import ABSENT, Rows, row_type


@pytest.mark.parametrize("shift", [0, 20, 32, 54], ids=["home and mark", "home", "crowded", "mark"])
def test_keys_that_share_a_part_of_the_index_keep_rows_of_their_own(shift):
    rng, table, slots = np.random.default_rng(0), Rows(row_type(("spare", "<u4")), lifetime=5), {}
    for _ in range(8):
        keys = rng.integers(0, 900, 300).astype(np.uint64) << np.uint64(shift)
        found, expected = table.find(keys, np.zeros(1, np.int64)), []
        for key in keys.tolist():
            expected.append((slots.get(key, len(slots)), key not in slots) if key else (ABSENT, False))
            slots |= {key: expected[-1][0]} if key else {}
        assert list(zip(found.slots.tolist(), found.is_new.tolist(), strict=True)) == expected


@pytest.mark.parametrize("last_ms", [0, 255, 256, 257, 700, 999, 5000])
def test_among_many_verdicts_just_those_before_the_last_event_are_due(last_ms):
    ids, times_ms = np.arange(1, 1001, dtype=np.uint64), np.arange(1000)
    verdicts = Verdicts(Events(ids, times_ms, ids[None], np.ones(1000)), times_ms, np.ones(1000, np.bool_))
    assert verdicts.due(np.array([0, last_ms])).tolist() == [1] * min(last_ms, 1000)
