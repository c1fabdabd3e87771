"""The recipes that a deployment has had, for records and verdicts from before the live model."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import unseal
from ccrwatch.model.scoring.fitted import refusing_nonsense
from ccrwatch.worker.kafka.messages.chunks import assemble
from ccrwatch.worker.kafka.reader import Reader


class RecordForm(NamedTuple):
    layout: Layout
    features: int


class Recipes:
    """Reads only the layouts of promoted models, which is far quicker than opening them."""

    def __init__(self, reader: Reader) -> None:
        self.forms: dict[str, RecordForm] = {}  # by recipe, the most recently promoted last
        self.by_model: dict[str, str] = {}  # each model's recipe, by its id
        self.zone = "UTC"  # of the latest model's budget
        self._reader, self._read_to = reader, 0

    def catch_up(self) -> Recipes:
        topic = self._reader.cluster.topics.models
        span = self._reader.cluster.span(topic, 0)
        for whole in assemble(self._reader.messages(topic, 0, span[max(self._read_to - span.start, 0) :])):
            with suppress(InputError), refusing_nonsense("model"):  # a worker logs a bad model
                content = unseal("model", whole.content or b"")
                form = RecordForm(Layout.from_dict(content["layout"]), len(content["statistics"]["counts"]))
                earlier = self.forms.pop(form.layout.recipe, form)
                self.forms[form.layout.recipe] = form._replace(features=min(form.features, earlier.features))
                self.by_model[whole.name] = form.layout.recipe
                self.zone = ZoneInfo(content["policy"]["zone"]).key
        self._read_to = span.stop
        return self

    def latest_first(self) -> list[RecordForm]:
        return list(reversed(self.forms.values()))
