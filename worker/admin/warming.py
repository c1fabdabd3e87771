"""Give the history its past."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import History
from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.stages.history.making import event_recipe, specification_of
from ccrwatch.worker.stages.history.restore import StoredHistory
from ccrwatch.worker.stages.history.verdicts import pack_verdicts
from ccrwatch.worker.stages.history.warmed import Warmed, kinds_without_history, name_kinds, send_warmed


class Warming(NamedTuple):
    events: int
    cases: int
    last_ms: int
    entities: dict[str, int]  # of the kinds that the history lacked
    notes: list[str]


def warm(feeds: Feeds, table: Path, settings: Settings, model: Model | None = None) -> Warming:
    """For the live model's entities, or for those of one that is about to be promoted."""
    stored, live = StoredHistory(feeds), feeds.latest_promotion()
    recipe = event_recipe(model or feeds.live_model()).salted_as(live.model.recipe if live else None)
    if recipe.history is None:
        raise InputError("the model's recipe has no entities, so there is no history to warm")
    lacking = kinds_without_history(recipe.history, filter(None, [stored.specification()]))
    if not lacking:
        raise InputError(
            f"the history of {', '.join(recipe.entities)} has begun, and would lose what it has seen; "
            "to add an entity, give --model with the model that uses it"
        )
    encoded, history, cases, waiting = EncodedTable(table, recipe, settings), History(recipe.history), 0, b""
    for events, verdicts, before in encoded.events():
        assert verdicts is not None
        assert before is not None
        due = int(before.searchsorted(len(events)))  # the others came after the table's last row
        history.update(events, verdicts[:due], before[:due])
        waiting = pack_verdicts(verdicts[due:], np.arange(due - len(verdicts), 0), recipe.entities)
        cases += int(verdicts.is_case.sum())
    send_warmed(feeds.reader, history, waiting)
    entities = {name: count for name, count in history.entities.items() if (name,) in lacking}
    return Warming(encoded.records, cases, int(encoded.times_ms[-1]), entities, encoded.notes)


def check_fits_the_history(model: Model, feeds: Feeds) -> None:
    """Before a promotion. A history that has not begun waits for `warm` by itself."""
    wanted, stored = specification_of(event_recipe(model)), StoredHistory(feeds)
    if (held := stored.specification()) is None or stored.source.may_start_empty:
        return
    warmed = Warmed.latest(feeds.reader)
    if cold := kinds_without_history(wanted, [held, warmed.specification] if warmed else [held]):
        is_other_salt = wanted.salt != held.salt and set(wanted.entities) & set(held.entities)
        why = " (its recipe hashes entities with another salt than the live one's)" if is_other_salt else ""
        raise InputError(
            f"the history knows nothing of the past of {name_kinds(cold)}{why}: first run "
            f"`ccrwatch warm TABLE --labels LABELS --model MODEL{feeds.cluster.settings.flags}`"
        )
