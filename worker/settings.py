"""A deployment's settings: flags, then CCRWATCH_* variables, then a TOML file.

None of them affects a score or an alert; what does travels in the promoted model.
"""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.files import read_limited
from ccrwatch.worker.redaction import HIDDEN

PREFIX = "CCRWATCH_"
DEFAULT_FILE = Path("ccrwatch.toml")

_MOST_FILE_BYTES = 2**20
_CHOICES = {"emit": ("all", "alerts"), "event_format": ("msgpack", "json")}
_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
# Exactly-once rests on these.
_RESERVED = {
    "auto.offset.reset", "enable.auto.commit", "enable.auto.offset.store", "enable.idempotence",
    "enable.partition.eof", "group.id", "isolation.level", "transactional.id", "allow.auto.create.topics",
    "delivery.report.only.error",
}  # fmt: skip
# librdkafka's own names that end in .file
_PATHS = {f"sasl.oauthbearer.assertion.{each}" for each in ("file", "private.key.file", "jwt.template.file")}
# An error quotes a name only if it looks like one: anything else may be a secret in the wrong place.
_WORDS = re.compile(r"[a-z]+([._-][a-z]+)*")
_PROPERTY = re.compile(r"[a-z0-9_]+(\.[a-z0-9_]+)*")
_BROKER = re.compile(r"(\w+://)?(\[[\w:.%]+\]|[\w.-]*)(:[0-9]+)?")


class Topics(NamedTuple):
    transactions: str
    alerts: str
    cases: str
    models: str
    snapshots: str
    journal: str
    dead_letters: str
    samples: str
    updates: str
    learner: str
    flagged: str
    shadow: str
    history: str  # this and the next exist only with raw events
    warm: str


@dataclass(frozen=True)
class Settings:
    bootstrap: str = "127.0.0.1:9092"
    name: str = "ccrwatch"
    instance: str = ""
    emit: str = "all"
    event_format: str = "msgpack"
    metrics: str = ""
    commit_ms: int = 100
    snapshot_records: int = 200_000
    snapshot_seconds: int = 600
    dead_letter_run: int = 1000
    patience_seconds: int = 300
    stuck_seconds: int = 120
    schema_registry: str = field(default="", repr=False)
    renamed_topics: Mapping[str, str] = field(default_factory=dict)
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)  # may hold secrets
    registry: Mapping[str, str] = field(default_factory=dict, repr=False)  # so may these

    @property
    def topics(self) -> Topics:
        usual = {role: f"{self.name}.{role.replace('_', '-')}" for role in Topics._fields}
        return Topics(**{**usual, **self.renamed_topics})

    @property
    def flags(self) -> str:
        """What a suggested command needs to reach this deployment."""
        return "" if self.name == Settings.name else f" --name {self.name}"


_TABLES = ("topics", "kafka", "registry")
_PLAIN = {each.name: each.default for each in fields(Settings) if isinstance(each.default, str | int)}


def load_settings(flags: Mapping[str, Any], environment: Mapping[str, str], file: Path | None) -> Settings:
    """`flags` has the shape of the TOML file, with None for whatever was not given."""
    file = file or (DEFAULT_FILE if DEFAULT_FILE.is_file() else None)
    layers = [(str(file), _read_toml(file))] if file else []
    layers += [("the environment", _from_environment(environment)), ("the command line", dict(flags))]
    plain: dict[str, Any] = {}
    topics: dict[str, str] = {}
    kafka: dict[str, str] = {}
    registry: dict[str, str] = {}
    for origin, layer in layers:
        for key, value in layer.items():
            if key == "kafka" and isinstance(value, dict):
                kafka |= _kafka_properties(origin, value)
            elif key == "registry" and isinstance(value, dict):
                registry |= _kafka_properties(origin, value)
            elif key == "topics" and isinstance(value, dict):
                topics |= _renamed_topics(origin, value)
            elif value is not None:
                plain[key.replace("-", "_")] = _plain_value(origin, key.replace("-", "_"), value)
        if "bootstrap.servers" in kafka:
            plain["bootstrap"] = kafka.pop("bootstrap.servers")
    settings = Settings(**plain, renamed_topics=topics, kafka=kafka, registry=registry)
    if not all(map(_BROKER.fullmatch, re.split(r"[,\s]+", settings.bootstrap))):
        raise InputError("bootstrap takes HOST:PORT,...; a user and a password are sasl.* properties")
    for role, topic in settings.topics._asdict().items():
        if not _TOPIC_NAME.fullmatch(topic):
            what = f"the name given for {role}" if role in topics else "the deployment's name"
            raise InputError(f"{what} cannot name a topic: use letters, digits, '.', '_' and '-'")
        if settings.topics.count(topic) > 1:
            raise InputError(f"{topic} is named for two purposes; each needs a topic of its own")
    return settings


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_limited(file, _MOST_FILE_BYTES, "a file of settings").decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{file}: not TOML: {error}") from error


def _from_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    layer: dict[str, Any] = {"kafka": {}, "registry": {}, "topics": {}}
    for variable, value in environment.items():
        if not variable.startswith(PREFIX) or not value:
            continue
        key = variable.removeprefix(PREFIX).lower()
        if key.startswith("kafka_"):
            name = key.removeprefix("kafka_")
            layer["kafka"][name if name in ("oauth_cb", "log_level") else name.replace("_", ".")] = value
        elif key.startswith("registry_"):
            layer["registry"][key.removeprefix("registry_").replace("_", ".")] = value
        elif key.startswith("topic_"):
            layer["topics"][key.removeprefix("topic_")] = value
        elif key in _PLAIN:
            layer[key] = value
    return layer


def _plain_value(origin: str, key: str, value: object) -> str | int:
    if key not in _PLAIN:
        raise InputError(
            f"{origin}: unknown setting {_quoted(key)}; there are {', '.join([*_PLAIN, *_TABLES])}"
        )
    if key == "bootstrap" and isinstance(value, list):
        value = ",".join(map(str, value))
    text = str(value).strip()
    if isinstance(_PLAIN[key], int):
        if not re.fullmatch(r"[0-9]{1,15}", text) or int(text) == 0:
            raise InputError(f"{origin}: {key} must be a whole number above 0")
        return int(text)
    if key in _CHOICES:
        if text.lower() not in _CHOICES[key]:
            raise InputError(f"{origin}: {key} must be {' or '.join(_CHOICES[key])}")
        return text.lower()
    return text


def _renamed_topics(origin: str, table: dict[str, Any]) -> dict[str, str]:
    renamed = {role.replace("-", "_"): str(topic) for role, topic in table.items()}
    for role in renamed.keys() - set(Topics._fields):
        raise InputError(f"{origin}: unknown topic {_quoted(role)}; there are {', '.join(Topics._fields)}")
    return renamed


def _kafka_properties(origin: str, table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """TOML reads an unquoted `sasl.username` as nested tables. `NAME.file` reads NAME from a file."""
    properties: dict[str, str] = {}
    for key, value in table.items():
        name = prefix + key
        if not _PROPERTY.fullmatch(name):
            raise InputError(f"{origin}: a Kafka property's name has only small letters, digits, '.' and '_'")
        if isinstance(value, dict):
            properties |= _kafka_properties(origin, value, f"{name}.")
        elif name.removesuffix(".file") in _RESERVED:
            raise InputError(f"{origin}: ccrwatch sets {name} itself, because its guarantees depend on it")
        elif name.endswith(".file") and name not in _PATHS:
            properties[name.removesuffix(".file")] = _read_secret(name, Path(str(value)))
        else:
            properties[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return properties


def _read_secret(name: str, path: Path) -> str:
    try:
        return read_limited(path, _MOST_FILE_BYTES, "a secret").decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError(f"{path}: the value of {name} is not UTF-8 text") from None
    except OSError as error:
        # The secret itself may stand in place of its file, so only a path into a real folder is shown.
        is_a_path = path.parent.name and os.path.isdir(path.parent)  # noqa: PTH112 - Path's raises on a long name
        raise InputError(
            f"{path if is_a_path else f'the file that {name} names'}: {error.strerror}"
        ) from None


def _quoted(name: str) -> str:
    return repr(name) if _WORDS.fullmatch(name) else HIDDEN
