"""The byte form of models and snapshots: msgpack, with a format version and a checksum."""

import hashlib
import re
from collections.abc import Sized
from typing import Any, cast

import msgpack
import numpy as np
import zstandard

from ccrwatch.ingest.errors import InputError

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20  # packed or unpacked
MAX_ITEMS = 1_000_000  # in all lists and maps together; each costs far more in memory than in bytes

_MOST_ITEMS_A_LIST = 100_000
_ARRAY = 1  # the msgpack extension type of a numpy array
_ARRAY_TYPE = re.compile(r"\|(b1|[iu]1|S[1-9][0-9]{0,4})|<([iu][248]|f[48])")


def seal(kind: str, content: dict[str, Any]) -> bytes:
    body, packed_bytes = _compressed(content)
    checksum = hashlib.sha256(body).digest()
    sealed: bytes = msgpack.packb(
        {"format": f"ccrwatch-{kind}", "version": FORMAT_VERSION, "sha256": checksum, "body": body}
    )
    _check_size(kind, max(packed_bytes, len(sealed)))  # it could never be read back
    return sealed


def unseal(kind: str, sealed: bytes) -> dict[str, Any]:
    """The content, in new and writable arrays."""
    body = _checked_body(kind, sealed)
    try:
        _check_size(kind, zstandard.frame_content_size(body))
        body = zstandard.decompress(body)  # refuses a frame of unstated size
        return dict(_Unpacking().unpack(body))
    except (zstandard.ZstdError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the {kind} is damaged: {error}") from error


def _compressed(content: dict[str, Any]) -> tuple[bytes, int]:
    """With few copies, since a learner's snapshot is the peak of a worker's memory."""
    packer = msgpack.Packer(default=_pack_array, autoreset=False)
    packer.pack(content)
    with packer.getbuffer() as packed:
        return zstandard.compress(packed, 1), len(packed)


def _check_size(kind: str, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise InputError(f"the {kind} is larger than the limit of {MAX_BYTES >> 20} MiB, packed or unpacked")


def _checked_body(kind: str, sealed: bytes) -> bytes:
    _check_size(kind, len(sealed))
    try:
        outer = _Unpacking().unpack(sealed)
        found, version = outer["format"], outer["version"]
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise InputError(f"not a ccrwatch {kind}, or cut short") from error
    if not isinstance(found, str) or found != f"ccrwatch-{kind}" or not isinstance(version, int):
        raise InputError(f"not a ccrwatch {kind}")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"the {kind} has format version {version} and this ccrwatch reads {FORMAT_VERSION}: "
            "upgrade ccrwatch"
        )
    body, checksum = outer.get("body"), outer.get("sha256")
    is_whole = version == FORMAT_VERSION and isinstance(body, bytes) and isinstance(checksum, bytes)
    if not is_whole or hashlib.sha256(body).digest() != checksum:
        raise InputError(f"the {kind} is damaged: its checksum does not match")
    return cast(bytes, body)


class NewerFormatError(InputError):
    """Sound bytes that a later release wrote: upgrade, and do not fall back or overwrite."""


def _pack_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and _ARRAY_TYPE.fullmatch(value.dtype.str):
        data = value.ravel().view(np.uint8).data
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, data]))
    raise TypeError(f"cannot store {type(value).__name__}")


class _Unpacking:
    def __init__(self) -> None:
        self._items = 0

    def unpack(self, packed: bytes, arrays: bool = True) -> Any:
        return msgpack.unpackb(
            packed,
            ext_hook=self._array if arrays else msgpack.ExtType,
            list_hook=self._counted,
            object_hook=self._counted,
            max_array_len=_MOST_ITEMS_A_LIST,
            max_map_len=_MOST_ITEMS_A_LIST,
        )

    def _counted(self, container: Sized) -> Sized:
        self._items += len(container) + 1
        if self._items > MAX_ITEMS:
            raise ValueError(f"it holds more than the limit of {MAX_ITEMS:,} items")
        return container

    def _array(self, extension: int, packed: bytes) -> object:
        dtype, shape, data = self.unpack(packed, arrays=False)
        if extension != _ARRAY or not _ARRAY_TYPE.fullmatch(dtype):
            raise ValueError("it holds an unknown type")
        return np.frombuffer(data, dtype).reshape(shape).copy()
