"""Which models were live, or the shadow, and when."""

from __future__ import annotations

from dataclasses import dataclass

from ccrwatch.model.scoring.fitted import Training
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Action, Feeds, Promotion, ends_shadow
from ccrwatch.worker.kafka.messages.chunks import assemble
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

LIVE, SHADOW = "live", "shadow"


@dataclass
class Tenure:
    """One model's time in one role, by the clock of those who promoted."""

    model: str
    role: str
    since_ms: int
    until_ms: int | None  # None while it lasts
    training: Training
    frozen: bool
    policy: str
    start: str  # where its learner came from: file, kept, shadow or rollback
    position: int  # in the models topic
    lineage: int
    returns_to: int | None


def list_models(settings: Settings) -> list[Tenure]:
    """Oldest first."""
    with Reader(Cluster(settings)) as reader:
        return tenures(Feeds(reader))


def tenures(feeds: Feeds) -> list[Tenure]:
    found: list[Tenure] = []
    lasting: dict[str, Tenure] = {}
    topic = feeds.topics.models
    for whole in assemble(feeds.reader.messages(topic, 0, feeds.cluster.span(topic, 0))):
        promotion = None if ends_shadow(whole) else feeds.sound_promotion(whole)
        if not promotion and not ends_shadow(whole):
            continue
        tenure = promotion and _tenure(promotion, lasting)
        ended = {tenure.role if tenure else SHADOW}
        if promotion and promotion.shadow_position is None:
            ended.add(SHADOW)
        for role in ended & lasting.keys():
            lasting.pop(role).until_ms = whole.published_ms
        if tenure:
            found.append(tenure)
            lasting[tenure.role] = tenure
    return found


def _tenure(promotion: Promotion, lasting: dict[str, Tenure]) -> Tenure:
    model, role = promotion.model, SHADOW if promotion.action == Action.SHADOW else LIVE
    if promotion.starts_anew:
        start = "file"
    elif promotion.action == Action.ROLLBACK:
        start = "rollback"
    else:
        is_kept = role == SHADOW or (LIVE in lasting and lasting[LIVE].lineage == promotion.lineage)
        start = "kept" if is_kept else "shadow"
    return Tenure(
        model=model.id,
        role=role,
        since_ms=promotion.published_ms,
        until_ms=None,
        training=model.training,
        frozen=model.frozen,
        policy=str(model.policy),
        start=start,
        position=promotion.position,
        lineage=promotion.lineage,
        returns_to=promotion.returns_to,
    )
