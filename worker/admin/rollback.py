"""Return to a model that was live before."""

from __future__ import annotations

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.admin.promotion import Promoted, check_fits_the_input, promoting, publish, shadow_beside
from ccrwatch.worker.admin.tenures import LIVE, Tenure, tenures
from ccrwatch.worker.kafka.feeds import Action, Feeds, Promotion, promotion_messages
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.learner import snapshots
from ccrwatch.worker.stages.learner.restore import saved_learners
from ccrwatch.worker.stages.learner.succession import INHERITED


def roll_back(settings: Settings, to: str | None = None) -> Promoted:
    """To the model with that id or, by default, the previous one. Another rollback then goes further back."""
    with promoting(settings) as feeds:
        live, lineup = feeds.live_promotion(), feeds.lineup()
        were_live = [each for each in tenures(feeds) if each.role == LIVE]
        earlier = feeds.promotion_at((_named(were_live, to) if to else _previous(were_live)).position)
        model = earlier.model
        check_fits_the_input(model, feeds)
        notes = [_on_its_learner(earlier, live, feeds)]
        messages = promotion_messages(
            model,
            earlier.cases_offset,
            feeds.cases_id(),
            Action.ROLLBACK,
            lineage=earlier.lineage,
            shadow=shadow_beside(model, lineup.shadow),
            returns_to=earlier.position,
        )
        publish(feeds, lineup, messages)
    return Promoted(model, [*notes, f"`ccrwatch rollback --to {live.model.id}{settings.flags}` undoes this"])


def _previous(were_live: list[Tenure]) -> Tenure:
    path: list[Tenure] = []  # to the live model, without what has been rolled back
    for tenure in were_live:
        if len(path) > 1 and tenure.returns_to == path[-2].position:
            path.pop()
        else:
            path.append(tenure)
    if len(path) < 2:
        raise InputError(
            f"no earlier model to return to: {path[0].model} was the first; `ccrwatch models` lists them"
        )
    return path[-2]


def _named(were_live: list[Tenure], model_id: str) -> Tenure:
    for tenure in reversed(were_live[:-1]):
        if tenure.model == model_id.strip().lower():
            return tenure
    raise InputError(f"no model {model_id!r} was live before this one; `ccrwatch models` lists them")


def _on_its_learner(earlier: Promotion, live: Promotion, feeds: Feeds) -> str:
    if earlier.lineage == live.lineage:
        return "only the policy changes, and it keeps all that it has learned"
    if earlier.model.frozen:
        return "it scores as its file does"
    view = View.of(feeds.cluster)
    # A learner that has not yet left it, because no worker runs, still has it in its own snapshot.
    current = next(saved_learners(feeds, view, snapshots.LIVE), None)
    saved = (each for stage in INHERITED for each in saved_learners(feeds, view, stage, earlier.lineage))
    if (current and current[1].lineage == earlier.lineage) or any(saved):
        return "it goes on from what it had learned, and catches up on the verdicts since"
    return "no learner of it is kept, so it starts from its file and learns all the verdicts since its fit"
