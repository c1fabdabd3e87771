"""What the live model and its shadow would each have caught, with the same number of reviews."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.evaluation.intervals import Estimate
from ccrwatch.model.scoring.money import money_of
from ccrwatch.worker.admin.tenures import SHADOW, Tenure, tenures
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.shadow import Pick, parse_picks
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

CAVEAT = (
    "Verdicts favour the live model: analysts review its alerts, so a case that only the shadow "
    "flagged counts only if it came to light in another way."
)

_Z = 1.96
_CLOCK_SKEW_MS = HOUR_MS  # between a promoter and the workers


class Side(NamedTuple):
    models: list[str]  # the live one may have changed meanwhile
    raised: int  # reviews, before both sides were held to the same number
    cases: int
    money: float | None  # None if the records have no amount
    only_its_cases: int
    without_verdict: int  # of the reviews that are compared


class Comparison(NamedTuple):
    live: Side
    shadow: Side
    reviews: int  # of each
    start_ms: int | None  # event time at the first alert of either, and the last
    end_ms: int | None
    known_cases: int  # between those times, caught or not
    # The shadow's less the live model's, with 95% intervals.
    more_cases: Estimate
    more_money: Estimate | None
    has_ended: bool = False
    fitted_on: int = 0  # alerts left out, since the shadow was fitted on their records


def compare_models(settings: Settings) -> Comparison:
    """With the shadow or, if there is none now, the last one."""
    with Reader(Cluster(settings)) as reader:
        feeds = Feeds(reader)
        shadow = feeds.lineup().shadow
        has_ended, shadow = shadow is None, shadow or feeds.promotion_at(_last_shadow(feeds).position)
        model, picks, live_models = shadow.model, list[Pick](), dict[str, None]()
        for message in reader.everything(feeds.topics.shadow, shadow.published_ms - _CLOCK_SKEW_MS):
            if (batch := parse_picks(message.value())) and batch.shadow_position == shadow.position:
                picks += batch.picks
                live_models[batch.live_model] = None
        span = feeds.cluster.span(feeds.topics.cases, 0)
        verdicts = {
            case.verdict.id: case.verdict._replace(codes=None)
            for case in feeds.cases(range(max(shadow.cases_offset, span.start), span.stop), model)
            if case.verdict
        }
        live = feeds.live_model()
    unseen = [pick for pick in picks if pick.time_ms > model.training.end_ms]
    comparison = compare(unseen, verdicts, live.policy.day, (list(live_models) or [live.id], [model.id]))
    return comparison._replace(has_ended=has_ended, fitted_on=len(picks) - len(unseen))


def compare(
    picks: Sequence[Pick],
    verdicts: dict[str, Verdict],
    day_of: Callable[[int], int],
    names: tuple[list[str], list[str]],
) -> Comparison:
    """The side that raised more reviews gives up its lowest."""
    by_id = {pick.id: pick for pick in picks}
    # A review takes in all the alerts on one entity in a day.
    review_of = {
        key: (day_of(pick.time_ms), pick.entity) if pick.entity else key for key, pick in by_id.items()
    }
    ranked = [
        _ranked_reviews({key: pick.live_priority for key, pick in by_id.items()}, review_of),
        _ranked_reviews({key: pick.shadow_priority for key, pick in by_id.items()}, review_of),
    ]
    reviews = min(map(len, ranked))
    standing = {key: each for key, each in verdicts.items() if each.finding != Finding.WITHDRAWN}
    cases = {key for key, each in standing.items() if each.finding == Finding.CASE}
    live, shadow = ({key for review in side[:reviews] for key in review} & cases for side in ranked)
    has_amounts = any(pick.amount is not None for pick in picks)
    caught = sorted(live | shadow)
    amounts = np.array([by_id[key].amount for key in caught], np.float64)
    money = dict(zip(caught, money_of(amounts).tolist(), strict=True))
    sides = [
        Side(
            models,
            len(side),
            len(own),
            math.fsum(money[key] for key in own) if has_amounts else None,
            len(own - other),
            sum(standing.keys().isdisjoint(review) for review in side[:reviews]),
        )
        for models, side, own, other in zip(names, ranked, (live, shadow), (shadow, live), strict=True)
    ]
    times_ms = [pick.time_ms for pick in picks]
    start_ms, end_ms = (min(times_ms), max(times_ms)) if picks else (None, None)
    known = sum((start_ms or 0) <= standing[key].time_ms <= (end_ms or -1) for key in cases)
    # One entity's cases are caught or missed together, so they count as one piece of evidence.
    cluster_of = {key: by_id[key].entity or key for key in money}
    more_cases = _difference(dict.fromkeys(money, 1.0), cluster_of, live, shadow)
    more_money = _difference(money, cluster_of, live, shadow) if has_amounts else None
    return Comparison(sides[0], sides[1], reviews, start_ms, end_ms, known, more_cases, more_money)


def _ranked_reviews(
    priorities: dict[str, float | None], review_of: Mapping[str, Hashable]
) -> list[list[str]]:
    """The ids in each review, by the priority of the alert that opened it."""
    members: dict[Hashable, list[str]] = defaultdict(list)
    for key, priority in priorities.items():
        if priority is not None:
            members[review_of[key]].append(key)
    return sorted(members.values(), key=lambda keys: (priorities[keys[0]], keys[0]), reverse=True)


def _difference(
    values: dict[str, float],
    cluster_of: Mapping[str, Hashable],
    live: Collection[str],
    shadow: Collection[str],
) -> Estimate:
    """A paired interval: what both caught adds no doubt.

    One imagined case for each side alone keeps it honest when they differ on few (Bonett and Price 2012).
    """
    by_cluster: dict[Hashable, float] = defaultdict(float)
    for key, value in values.items():
        by_cluster[cluster_of[key]] += value * ((key in shadow) - (key in live))
    imagined = 2 * math.fsum(value**2 for value in values.values()) / max(len(values), 1)
    total = math.fsum(by_cluster.values())
    reach = _Z * math.sqrt(math.fsum(each**2 for each in by_cluster.values()) + imagined)
    return Estimate(value=total, low=total - reach, high=total + reach)


def _last_shadow(feeds: Feeds) -> Tenure:
    if shadows := [each for each in tenures(feeds) if each.role == SHADOW]:
        return shadows[-1]
    flags = feeds.cluster.settings.flags
    raise InputError(f"there is no shadow to compare with: run `ccrwatch promote MODEL --shadow{flags}`")
