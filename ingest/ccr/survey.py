"""What a .ccr file holds, from one pass that reads past faulty records."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.ingest.ccr.records import FAULTS, SOUND, decode, describe_fault
from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Ints, kernel


@dataclass
class Survey:
    code_counts: Ints  # a row per slot
    first_id: str | None = None
    span_ms: tuple[int, int] | None = None
    out_of_order: int = 0  # records that are earlier than the one before
    faults: Counter[str] = field(default_factory=Counter)
    first_fault: str | None = None


def survey(file: CcrFile) -> Survey:
    found = Survey(np.zeros((file.layout.slots, CODES), np.int64))
    done, previous_ms = 0, np.iinfo(np.int64).min // 2
    for rows in file.raw():
        batch, faults = decode(rows, file.layout, file.layout.slots)
        if faults.any():
            row = int(np.flatnonzero(faults)[0])
            cause = f"record {done + row + 1:,}: {describe_fault(rows[row], faults[row], file.layout)}"
            found.first_fault = found.first_fault or cause
            found.faults.update(FAULTS[fault] for fault in faults[faults != SOUND].tolist())
            batch = batch[faults == SOUND]
        done += len(rows)
        if len(batch):
            found.first_id = found.first_id or batch.ids[0].decode()
            times_ms = np.append(batch.times_ms, np.array(found.span_ms or (), np.int64))
            found.span_ms = int(times_ms.min()), int(times_ms.max())
            found.out_of_order += int((np.diff(batch.times_ms, prepend=previous_ms) < 0).sum())
            previous_ms = batch.times_ms[-1]
            _count_codes(batch.codes, found.code_counts)
    return found


@kernel
def _count_codes(codes: Bytes, counts: Ints) -> None:
    for start in range(0, codes.shape[1], 16):  # the counts of a few slots fit in the cache
        for row in range(len(codes)):
            for slot in range(start, min(start + 16, codes.shape[1])):
                counts[slot, codes[row, slot]] += 1
