"""The recipes that a deployment has had, for records and verdicts from before the live model."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from zoneinfo import ZoneInfo

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.context import Headers
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.envelope import unseal
from ccrwatch.model.scoring.fitted import refusing_nonsense
from ccrwatch.worker.kafka.feeds import Action
from ccrwatch.worker.kafka.messages.chunks import Whole, assemble
from ccrwatch.worker.kafka.reader import Reader


@dataclass(frozen=True)
class RecordForm:
    """What it takes to read the records of one recipe."""

    layout: Layout
    features: int  # that every model of the recipe needed
    recipe_json: str | None

    @cached_property
    def recipe(self) -> Recipe | None:
        return Recipe.from_json(self.recipe_json) if self.recipe_json else None

    @cached_property
    def headers(self) -> Headers | None:
        return Headers(self.recipe) if self.recipe else None


class Recipes:
    """Reads only the layouts of promoted models, which is far quicker than opening them."""

    def __init__(self) -> None:
        self.forms: dict[str, RecordForm] = {}  # by the recipe's name
        self.by_model: dict[str, str] = {}  # each model's recipe, by its id
        self.zone = "UTC"  # of the live model's budget
        self._promoted: list[tuple[int, str]] = []  # when, and with which recipe
        self._read_to = 0

    def catch_up(self, reader: Reader) -> Recipes:
        topic = reader.cluster.topics.models
        span = reader.cluster.span(topic, 0)
        for whole in assemble(reader.messages(topic, 0, span[max(self._read_to - span.start, 0) :])):
            with suppress(InputError), refusing_nonsense("model"):  # a worker logs a bad model
                self._add(whole)
        self._read_to = span.stop
        return self

    @property
    def latest(self) -> str:
        return self._promoted[-1][1] if self._promoted else ""

    def latest_first(self) -> list[RecordForm]:
        return [self.forms[name] for name in dict.fromkeys(name for _, name in reversed(self._promoted))]

    def live_at(self, time_ms: int) -> str:
        """By the wall clock. Before the first promotion, it is that one's."""
        earlier = [name for since_ms, name in self._promoted if since_ms <= time_ms]
        return earlier[-1] if earlier else self._promoted[0][1]

    def _add(self, whole: Whole) -> None:
        content = unseal("model", whole.content or b"")
        layout, features = Layout.from_dict(content["layout"]), len(content["statistics"]["counts"])
        if earlier := self.forms.get(layout.recipe):
            features = min(features, earlier.features)
        self.forms[layout.recipe] = RecordForm(layout, features, content["recipe"])
        self.by_model[whole.name] = layout.recipe
        if whole.headers.get("action") != Action.SHADOW:
            self.zone = ZoneInfo(content["policy"]["zone"]).key
            self._promoted.append((whole.published_ms, layout.recipe))
