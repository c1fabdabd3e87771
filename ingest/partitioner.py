"""The partition of an id, as Kafka's Java producer chooses it."""

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import id_bytes
from ccrwatch.ingest.jit import Bytes, Ints, Keys, kernel

_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_WORD = 0xFFFFFFFF


def record_keys(ids: NDArray[np.bytes_], entities: Keys) -> NDArray[np.bytes_]:
    """The first entity's hash in hexadecimal, so that one scorer sees all its alerts; or else the id."""
    if not entities.any():
        return ids
    return np.where(entities == 0, ids, np.frombuffer(entities.astype(">u8").tobytes().hex().encode(), "S16"))


def partitions_of(ids: NDArray[np.bytes_], partitions: int) -> Ints:
    return (_murmur2(id_bytes(ids).copy()) & 0x7FFFFFFF) % partitions


@kernel
def _murmur2(ids: Bytes) -> Ints:
    hashes = np.empty(len(ids), np.int64)
    for row in range(len(ids)):
        length = ids.shape[1]
        while length > 0 and ids[row, length - 1] == 0:
            length -= 1
        mixed = _SEED ^ length
        for start in range(0, length, 4):
            word = 0
            for place in range(min(4, length - start)):
                word |= int(np.int64(ids[row, start + place])) << (8 * place)
            if start + 4 <= length:
                word = word * _MULTIPLIER & _WORD
                word = (word ^ word >> 24) * _MULTIPLIER & _WORD
                mixed = (mixed * _MULTIPLIER & _WORD) ^ word
            else:
                mixed = (mixed ^ word) * _MULTIPLIER & _WORD
        mixed = (mixed ^ mixed >> 13) * _MULTIPLIER & _WORD
        hashes[row] = mixed ^ mixed >> 15
    return hashes
