import json
import signal
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ccrwatch.ingest.events.fields import Number, Text, Time
from ccrwatch.ingest.events.parser import EventParser
from ccrwatch.ingest.events.registry import Registry, RegistryUnavailableError

AT = datetime(2025, 1, 31, 9, 30, 0, 123456, UTC)
BARE = {"id": "string", "at": {"type": "long", "logicalType": "timestamp-micros"}}


def record(name, **types):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": types[key]} for key in types]}


def parser(url, **settings):
    fields = {"amount": Number(), "card.number": Text(), "opened": Time()}
    return EventParser(fields, "id", "at", registry=Registry({"url": url} | settings))


@pytest.fixture
def client(schema_registry):
    return SchemaRegistryClient({"url": schema_registry.url})


@pytest.fixture
def write(client):
    def write(schema, references=(), **values):
        stored = Schema(json.dumps(schema), "AVRO", list(references))
        serializer = AvroSerializer(client, stored, conf={"subject.name.strategy.type": "TOPIC"})
        return serializer(
            {"id": "a", "at": AT} | values, SerializationContext(schema["name"], MessageField.VALUE)
        )

    return write


def test_logical_types_and_other_schemas_give_what_json_gives(schema_registry, write):
    full = record(
        "Full",
        **BARE,
        amount=["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}],
        card=record("Card", number="long"),
        opened={"type": "int", "logicalType": "date"},
    )
    cells = {"card": {"number": 4000000000000002123}, "opened": date(2020, 2, 29), "amount": Decimal("12.30")}
    as_json = json.dumps({"id": "a", "at": AT} | cells, default=str).encode()
    events = parser(schema_registry.url).parse([write(full, **cells), as_json, write(record("Bare", **BARE))])
    avro, plain, bare = (row[:-1] for row in events.frame.rows())
    time = datetime(2025, 1, 31, 9, 30, 0, 123000)
    assert avro == plain == ("a", time, 12.3, "4000000000000002123", datetime(2020, 2, 29))
    assert bare == ("a", time, None, None, None)


def test_a_schema_may_name_another(schema_registry, client, write):
    client.register_schema("shared-card", Schema(json.dumps(record("Shared", number="string")), "AVRO"))
    reference = SchemaReference("Shared", "shared-card", 1)
    value = write(record("Naming", **BARE, card="Shared"), [reference], card={"number": "7"})
    assert parser(schema_registry.url).parse([value]).frame["card.number"].to_list() == ["7"]


def test_bad_avro_gets_its_reason_and_spoils_no_neighbour(schema_registry, write):
    good = write(record("Bare", **BARE))
    bad = {
        "cut short": good[:-2],
        "bytes follow": good + good,
        "no schema 999999": b"\0" + (999_999).to_bytes(4) + good[5:],
        "no schema 4294967295": b"\0\xff\xff\xff\xff",
        "too short": b"\0\0",
        "holds itself": write(record("Chain", **BARE, next=["null", "Chain"]), next=None),
    }
    events = parser(schema_registry.url).parse([*bad.values(), good])
    assert events.frame.height == 1
    for expected, reason in zip(bad, events.reasons.values(), strict=True):
        assert expected in reason


def test_a_registry_that_is_down_is_waited_out(schema_registry, write):
    value, reading = write(record("Bare", **BARE)), parser(schema_registry.url, timeout=1)
    schema_registry.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(RegistryUnavailableError):
            reading.parse([value])
    finally:
        schema_registry.process.send_signal(signal.SIGCONT)
    assert reading.parse([value]).frame.height == 1


def test_a_wrong_address_is_not_a_bad_message(schema_registry, write):
    with pytest.raises(RegistryUnavailableError):
        parser(f"{schema_registry.url}/elsewhere").parse([write(record("Bare", **BARE))])


def test_a_password_in_the_registrys_address_is_not_logged(schema_registry, write):
    url, value = schema_registry.url.replace("//", "//ann:hunter2@"), write(record("Bare", **BARE))
    code = (
        "from ccrwatch.ingest.events.registry import Registry\n"
        "from ccrwatch.worker.monitoring.logs import log_as_json\n"
        f"log_as_json(); print(Registry({{'url': {url!r}}}).as_json({value!r}))"
    )
    said = subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT, text=True)
    assert '"id":"a"' in said
    assert "hunter2" not in said


def test_json_alone_loads_nothing_for_avro():
    code = (
        "import sys, ccrwatch.ingest.events.parser; print({'fastavro', 'confluent_kafka'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
