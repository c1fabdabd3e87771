"""The byte form of models and snapshots: msgpack, with a format version and a checksum."""

import hashlib
from typing import Any

import msgpack
import numpy as np
import zstandard

from ingest.errors import InputError

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20  # packed or unpacked

_ARRAY = 1  # the msgpack extension type of a numpy array
_ARRAY_KINDS = "biufS"


def seal(kind: str, content: dict[str, Any]) -> bytes:
    body = zstandard.compress(msgpack.packb(content, default=_pack_array), 1)
    checksum = hashlib.sha256(body).digest()
    sealed: bytes = msgpack.packb(
        {"format": f"ccrwatch-{kind}", "version": FORMAT_VERSION, "sha256": checksum, "body": body}
    )
    return sealed


def unseal(kind: str, sealed: bytes) -> dict[str, Any]:
    """The content, in new and writable arrays."""
    body = _checked_body(kind, sealed)
    try:
        if not 0 <= zstandard.frame_content_size(body) <= MAX_BYTES:
            raise InputError(f"the {kind} unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
        return dict(msgpack.unpackb(zstandard.decompress(body), ext_hook=_unpack_array))
    except (zstandard.ZstdError, ValueError, TypeError) as error:
        raise InputError(f"the {kind} is damaged: {error}") from error


def _checked_body(kind: str, sealed: bytes) -> bytes:
    if len(sealed) > MAX_BYTES:
        raise InputError(f"the {kind} is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        outer = msgpack.unpackb(sealed)
        found, version, checksum, body = (outer[key] for key in ("format", "version", "sha256", "body"))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"not a ccrwatch {kind}, or cut short") from error
    if found != f"ccrwatch-{kind}":
        raise InputError(f"not a ccrwatch {kind}")
    if version != FORMAT_VERSION:
        raise NewerFormatError(
            f"the {kind} has format version {version!r:.20} and this ccrwatch reads {FORMAT_VERSION}: "
            "upgrade ccrwatch"
        )
    if not isinstance(body, bytes) or hashlib.sha256(body).digest() != checksum:
        raise InputError(f"the {kind} is damaged: its checksum does not match")
    return body


class NewerFormatError(InputError):
    """Sound bytes that a later release wrote: upgrade, and do not fall back or overwrite."""


def _pack_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))
    raise TypeError(f"cannot store {type(value).__name__}")


def _unpack_array(extension: int, packed: bytes) -> object:
    dtype, shape, data = msgpack.unpackb(packed)
    if extension != _ARRAY or np.dtype(dtype).kind not in _ARRAY_KINDS:
        raise ValueError("it holds an unknown type")
    return np.frombuffer(data, dtype).reshape(shape).copy()
