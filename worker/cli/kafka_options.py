"""The options of every command that talks to Kafka."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click
from confluent_kafka import KafkaException

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.settings import DEFAULT_FILE, Settings, load_settings


def _pairs(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Checked before click looks at the other words, among which the value may be."""
    if not all("=" in text for text in texts):
        raise InputError(f"{'/'.join(option.opts)} takes {option.metavar}, with no space")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}


_OPTIONS = [
    click.option("--bootstrap", metavar="HOST:PORT,...", help=f"Kafka brokers ({Settings.bootstrap})."),
    click.option("--name", help=f"The consumer group, and the topics' prefix ({Settings.name})."),
    click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        envvar="CCRWATCH_CONFIG",
        help=f"A TOML file of settings ({DEFAULT_FILE}, if there is one).",
    ),
    click.option(
        "-X",
        "--kafka",
        multiple=True,
        callback=_pairs,
        is_eager=True,
        metavar="PROPERTY=VALUE",
        help="A librdkafka property.",
    ),
    click.option(
        "--rename",
        multiple=True,
        callback=_pairs,
        metavar="ROLE=TOPIC",
        help="Such as transactions=payments.raw.",
    ),
]
_SETTINGS = {each.name for each in fields(Settings)}


def kafka_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `settings`, in place of these options and any of its own that name a setting."""

    @wraps(command)
    def with_settings(
        config: Path | None, kafka: dict[str, str], rename: dict[str, str], **given: Any
    ) -> None:
        flags = {name: given.pop(name) for name in given.keys() & _SETTINGS}
        flags |= {"kafka": kafka, "topics": rename}
        settings = load_settings(flags, os.environ, config)
        try:
            command(settings=settings, **given)
        except KafkaException as error:
            raise InputError(f"{settings.bootstrap}: {error.args[0].str()}") from error

    decorated: Callable[..., None] = with_settings
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
