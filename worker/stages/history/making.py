"""Raw messages to records. The live stage and an audit both go through here."""

from __future__ import annotations

from typing import NamedTuple

from confluent_kafka import Message

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.ingest.context import CONTEXT, DETAILS, Headers
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.events.fields import recipe_fields
from ccrwatch.ingest.events.parser import EventParser
from ccrwatch.ingest.events.registry import Registry
from ccrwatch.ingest.history import History, Specification
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.partitioner import record_keys
from ccrwatch.ingest.recipe.encoder import Encoder
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.columns import RECIPE
from ccrwatch.worker.kafka.messages.instructions import EventSource
from ccrwatch.worker.kafka.messages.records import Refused
from ccrwatch.worker.runtime.stage import Bulk
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.history.verdicts import PendingVerdicts

NOT_AN_EVENT = "not_an_event"


class RawEvents(NamedTuple):
    """All that messages give by themselves, before the history has seen them."""

    batch: Batch
    places: Ints  # of its rows among the messages
    refused: list[Refused]
    missing: dict[str, int]  # by field, how many lack it
    wrong: dict[str, int]  # by field, how many have a wrong type


class Made(NamedTuple):
    records: Bulk
    resent: int
    verdicts: int  # that fell due among them


def event_recipe(model: Model) -> Recipe:
    recipe = model.recipe
    if recipe is None or recipe.id_column is None or recipe.time_column is None:
        raise InputError(
            f"model {model.id} cannot read raw events: it needs a recipe that was made with --id and --time"
        )
    return recipe


def specification_of(recipe: Recipe) -> Specification:
    """A history with no entity still knows resent ids."""
    return recipe.history or Specification()


def registry_of(settings: Settings, source: EventSource) -> Registry | None:
    url = settings.schema_registry or settings.registry.get("url") or source.schema_registry
    return Registry({**settings.registry, "url": url}) if url else None


class RecordMaker:
    def __init__(
        self, model: Model, history: History, pending: PendingVerdicts, registry: Registry | None
    ) -> None:
        self.model, self.recipe = model, event_recipe(model)
        self.history, self.pending, self.registry = history, pending, registry
        recipe = self.recipe
        self.headers, self._encoder = Headers(recipe), Encoder(recipe)
        names = recipe.id_column or "", recipe.time_column or ""
        self._parser = EventParser(recipe_fields(recipe), *names, recipe.id_bytes, registry)

    def read(self, messages: list[Message]) -> RawEvents:
        """Raises RegistryUnavailableError if a schema cannot be fetched now."""
        parsed = self._parser.parse(list(map(Message.value, messages)))
        return RawEvents(
            self._encoder.read(parsed.frame, parsed, contexts=True),
            parsed.frame[PLACE].to_numpy(),
            [Refused(messages[place], NOT_AN_EVENT, reason) for place, reason in parsed.reasons.items()],
            {name: len(rows) for name, rows in parsed.missing.items()},
            {name: len(rows) for name, rows in parsed.wrong.items()},
        )

    def make(self, events: Batch) -> Made:
        """Move the history on through these events, in their order."""
        verdicts, before = self.pending.take_due(events.times_ms, self.history.now_ms)
        batch, is_resent = self._encoder.add_history(events, self.history, verdicts, before)
        assert batch.details is not None
        assert batch.details.contexts is not None
        rows = encode(batch, self.model.layout)
        values = rows.view(f"V{rows.shape[1]}")[:, 0].tolist()
        headers = {
            RECIPE: [self.model.layout.recipe.encode()] * len(values),
            CONTEXT: batch.details.contexts.tolist(),
            DETAILS: self.headers.write(batch.details),
        }
        return Made(Bulk(self._keys(batch), values, headers), int(is_resent.sum()), len(verdicts))

    def _keys(self, batch: Batch) -> list[bytes]:
        keys: list[bytes] = record_keys(batch.ids, self.model.entities_in(batch)).tolist()
        return keys
