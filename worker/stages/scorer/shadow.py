"""A partition's scorer for the shadow. Nothing that it does reaches an event, the journal or a snapshot."""

from __future__ import annotations

import logging
import math
from copy import deepcopy

import numpy as np

from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.scorer import Scored, Scorer
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.records import Parsed, parse_for
from ccrwatch.worker.kafka.messages.shadow import Pick, Picks
from ccrwatch.worker.kafka.messages.updates import PublishedUpdate
from ccrwatch.worker.stages.scorer.scoring import Scoring

_log = logging.getLogger("ccrwatch")


class ShadowScoring:
    def __init__(self, published: PublishedUpdate, live: Scoring) -> None:
        self.model_position, self._live = published.model_position, live
        self.scorer = Scorer(published.update, range(live.partition, live.partition + 1))
        self.scorer.event_time = deepcopy(live.scorer.event_time)
        self._has_complained = False

    def score(self, parsed: Parsed, live: Scored) -> list[Outgoing]:
        """The live model has just scored these. Returns the messages for the shadow topic."""
        model, live_model = self.scorer.update.model, self._live.model
        own = parsed if _needs(model) == _needs(live_model) else parse_for(model, parsed.messages)
        try:
            scored = self.scorer.step(own.batch)
        except NonFiniteError:
            if not self._has_complained:
                _log.error(f"the shadow, model {model.id}, gives scores that are not finite")
            self._has_complained = True
            return []
        if not (live.alerts.any() or scored.alerts.any()):
            return []
        rows = parsed.offsets.searchsorted(own.offsets)  # it may have refused some
        by_live = _priorities(live)
        by_shadow = {rows.item(row): priority for row, priority in _priorities(scored).items()}
        batch = parsed.batch
        amounts, entities = live_model.amounts_in(batch), live_model.entities_in(batch)
        picks = [
            Pick(
                batch.ids[row].decode(),
                batch.times_ms.item(row),
                amounts.item(row) if math.isfinite(amounts[row]) else None,
                entities.item(row),
                by_live.get(row),
                by_shadow.get(row),
            )
            for row in sorted(by_live.keys() | by_shadow.keys())
        ]
        return [Picks(self.model_position, live_model.id, picks).message()]


def _needs(model: Model) -> tuple[int, str | None, bool]:
    """All that decides how a message is parsed for it."""
    return model.features, model.recipe_json, model.policy.rules is not None


def _priorities(scored: Scored) -> dict[int, float]:
    """By the row of each alert. One that a rule asks for goes before any other."""
    rows = np.flatnonzero(scored.alerts).tolist()
    return {row: math.inf if scored.ruling.always[row] else scored.values.item(row) for row in rows}
