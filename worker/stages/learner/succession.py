"""How one learner takes the place of another, and what is kept for a return to it."""

from __future__ import annotations

from copy import deepcopy
from itertools import islice

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.traffic import UNKNOWN_MS
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.kafka.feeds import Feeds, Promotion
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.stages.learner.restore import RestoredLearner, resumed, saved_learners
from ccrwatch.worker.stages.learner.snapshots import RETIRED, SHADOW, LearnerPosition

INHERITED = (RETIRED, SHADOW)  # the stages in which a learner that goes live may have been saved


def takes_up_another(promotion: Promotion, position: LearnerPosition) -> bool:
    """Whether it is new, and goes on with a learner that was the shadow or was live before."""
    is_new = promotion.position > position.model_position
    return is_new and not promotion.starts_anew and promotion.lineage != position.lineage


def earlier_learner(feeds: Feeds, promotion: Promotion, stages: tuple[str, ...]) -> RestoredLearner | None:
    """The promotion's lineage as it was last saved, in any of these stages."""
    view = View.of(feeds.cluster)
    found = [
        saved
        for stage in stages
        for saved in islice(saved_learners(feeds, view, stage, promotion.lineage), 1)
    ]
    return resumed(feeds, view, *max(found, key=lambda each: each[1].samples_offset)) if found else None


def inheritance(feeds: Feeds, promotion: Promotion, position: LearnerPosition) -> RestoredLearner | None:
    """What the live learner at this position needs, to follow the promotion."""
    is_needed = takes_up_another(promotion, position)
    return earlier_learner(feeds, promotion, INHERITED) if is_needed else None


def succeed(heir: Trainer, current: Trainer, model: Model) -> None:
    """The heir keeps what it has learned. The time, the traffic and the alerts spent are the group's."""
    if current.now_ms > heir.now_ms + HOUR_MS:
        heir.learning_since_ms = UNKNOWN_MS  # it has no samples of the traffic since
    current.budget.close_period()
    heir.clock, heir.traffic = deepcopy(current.clock), deepcopy(current.traffic)
    heir.budget.surplus, heir.budget.alerts_by_day = current.budget.surplus, current.budget.alerts_by_day
    heir.budget.period_records = heir.budget.period_alerts = 0
    heir.take_policy(model)
