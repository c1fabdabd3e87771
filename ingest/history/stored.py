"""The byte form of some of a history's rows, with its clock.

A checksum, the length of a JSON header, the header, the clock, and then each table's rows as they
lie in memory. Compression is left to the transport.
"""

import json
import struct
import zlib
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history.clock import CLOCK
from ccrwatch.ingest.history.spec import Specification
from ccrwatch.ingest.jit import Keys

Name = tuple[str, ...]  # of a table: what it holds, then its kind

_NUMBER = struct.Struct("<I")


class Section(NamedTuple):
    name: Name
    table_rows: int  # in the whole table
    words: Keys  # [row, word]


class Piece(NamedTuple):
    specification: Specification
    clock: bytes
    sections: list[Section]


def pack(piece: Piece) -> bytes:
    tables = [(section.name, section.table_rows, section.words.shape) for section in piece.sections]
    header = json.dumps([piece.specification.to_dict(), tables], separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)  # aligns the rows
    body = b"".join(
        [_NUMBER.pack(len(header)), header, piece.clock, *(s.words.tobytes() for s in piece.sections)]
    )
    return _NUMBER.pack(zlib.crc32(body)) + body


def unpack(packed: bytes) -> Piece:
    start = 2 * _NUMBER.size
    if len(packed) < start or _NUMBER.unpack_from(packed)[0] != zlib.crc32(
        memoryview(packed)[_NUMBER.size :]
    ):
        raise InputError("a stored piece of the entity history is damaged")
    clock_at = start + _NUMBER.unpack_from(packed, _NUMBER.size)[0]
    stored, tables = json.loads(packed[start:clock_at])
    specification, place, sections = Specification.from_dict(stored), clock_at + CLOCK.itemsize, []
    for name, table_rows, (rows, width) in tables:
        words = np.frombuffer(packed, np.uint64, rows * width, place).reshape(rows, width)
        sections.append(Section(tuple(name), table_rows, words))
        place += words.nbytes
    return Piece(specification, packed[clock_at : clock_at + CLOCK.itemsize], sections)
