"""Values in the schema registry's framing: a zero byte, a schema's id in four bytes, and the record."""

import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.events.objects import NotAnEventError

_FRAME_BYTES = 5
_NO_SUCH_SCHEMA = 40403  # any other 404 may come from a wrong address or a proxy
_CLIENT_DEFAULTS = {"timeout": 5, "max.retries": 0}  # the caller waits, and serves its consumer meanwhile

_encode = msgspec.json.Encoder(decimal_format="number").encode


class RegistryUnavailableError(Exception):
    """The registry is down or refuses us. That says nothing about the message: wait, and try again."""


class Registry:
    """Turns framed values into JSON, fetching each schema once.

    `settings` are those of confluent-kafka's SchemaRegistryClient: `url`, `basic.auth.user.info`, `ssl.*`.
    Avro's logical types become what a table would hold: times in ISO 8601, and decimals as numbers.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        try:
            self._client = SchemaRegistryClient(_CLIENT_DEFAULTS | dict(settings))
        except (ValueError, TypeError, OSError) as error:
            raise InputError(f"the schema registry's settings: {error}") from None
        self._readers: dict[bytes, Callable[[bytes], bytes]] = {}
        self._refusals: dict[bytes, str] = {}

    def as_json(self, value: bytes) -> bytes:
        frame = value[:_FRAME_BYTES]
        if len(frame) < _FRAME_BYTES:
            raise NotAnEventError("not JSON, and too short to be Avro")
        if frame not in self._readers and frame not in self._refusals:
            try:
                self._readers[frame] = self._reader(int.from_bytes(frame))
            except NotAnEventError as error:
                self._refusals[frame] = str(error)
        if frame in self._refusals:
            raise NotAnEventError(self._refusals[frame])
        return self._readers[frame](value[_FRAME_BYTES:])

    def forget_refusals(self) -> None:
        """Between batches, since an unknown schema may be registered later."""
        self._refusals.clear()

    def _reader(self, schema_id: int) -> Callable[[bytes], bytes]:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        unknown = NotAnEventError(f"the registry has no schema {schema_id}")
        if schema_id >= 2**31:  # ids are signed, and a registry answers such a one with another error
            raise unknown
        try:
            schema = self._client.get_schema(schema_id)
            texts = self._with_references(schema)
        except Exception as error:  # the client lets its HTTP library's errors through
            if isinstance(error, SchemaRegistryError) and error.error_code == _NO_SUCH_SCHEMA:
                raise unknown from None
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise RegistryUnavailableError(f"the registry did not give schema {schema_id}: {cause}") from None
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type not in (None, "AVRO"):
            raise NotAnEventError(f"schema {schema_id} is {schema.schema_type}, not Avro or JSON")
        return _avro_reader(schema_id, texts)

    def _with_references(self, schema: Any) -> list[str]:
        """The schema's text, after those of the schemas that it names."""
        texts = []
        for reference in schema.references or ():
            named = self._client.get_version(reference.subject, reference.version, True)
            texts += self._with_references(named.schema)
        return list(dict.fromkeys([*texts, schema.schema_str]))


def _avro_reader(schema_id: int, texts: list[str]) -> Callable[[bytes], bytes]:
    from fastavro import parse_schema, schemaless_reader

    named: dict[str, Any] = {}
    try:
        schema = [parse_schema(json.loads(text), named) for text in texts][-1]
    except Exception as error:  # fastavro's errors share no base class
        raise NotAnEventError(f"schema {schema_id} is not valid Avro: {error}") from None
    if _is_unbounded(schema, named, ()):
        raise NotAnEventError(f"schema {schema_id} holds itself or an array of nulls, so has no size limit")

    def read(payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        try:
            text = _encode(schemaless_reader(stream, schema))
        except Exception:
            raise NotAnEventError(f"not Avro of schema {schema_id}: damaged or cut short") from None
        if stream.tell() < len(payload):
            raise NotAnEventError(f"not Avro of schema {schema_id}: bytes follow the record")
        return text

    return read


def _is_unbounded(schema: Any, named: dict[str, Any], inside: tuple[str, ...]) -> bool:
    """Whether a small message could overflow the reader's stack or fill the memory."""
    if isinstance(schema, str):
        return schema in inside or (schema in named and _is_unbounded(named[schema], named, inside))
    if isinstance(schema, list):
        return any(_is_unbounded(each, named, inside) for each in schema)
    if "fields" in schema:
        return _is_unbounded([each["type"] for each in schema["fields"]], named, (*inside, schema["name"]))
    inner = schema.get("items", schema.get("values", []))
    return schema.get("items") == "null" or _is_unbounded(inner, named, inside)
