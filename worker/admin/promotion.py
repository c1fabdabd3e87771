"""Put a model live."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ccrwatch.ingest.batch import id_key
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.admin.latest_input import latest_messages, parse_runs
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds, promotion_messages
from ccrwatch.worker.kafka.reader import Reader, headers_of
from ccrwatch.worker.kafka.topics import check_topics
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.settings import Settings


def promote_model(
    settings: Settings, model: Model, policy: Policy | None = None, frozen: bool | None = None
) -> Model:
    """Returns the model that is now live. With another `policy` or `frozen`, that has an id of its own."""
    policy, frozen = policy or model.policy, model.frozen if frozen is None else frozen
    if (policy, frozen) != (model.policy, model.frozen):
        model = replace(model, policy=policy, frozen=frozen)
    cluster = Cluster(settings)
    check_topics(cluster)
    with Reader(cluster) as reader:
        promote(model, Feeds(reader))
    return model


def promote(model: Model, feeds: Feeds) -> None:
    _check_fits_the_input(model, feeds)
    messages = promotion_messages(model, _first_unseen_verdict(model, feeds), feeds.cases_id())
    # One id for all promoters: a second one fences the first, so their chunks never mix.
    with transaction(feeds.cluster.settings, "promote") as producer:
        send(producer, feeds.topics.models, 0, messages)


def _check_fits_the_input(model: Model, feeds: Feeds) -> None:
    runs = latest_messages(feeds.reader)
    parsed = parse_runs(runs, model)
    refused = [each for part in parsed for each in part.refused]
    sound = [message for part in parsed for message in part.messages]
    live = feeds.latest_promotion()
    # Junk that no model could score says nothing against this one, so the live model is the yardstick.
    sound_now = (
        sum(len(part.batch) for part in parse_runs(runs, live.model)) if live else len(refused) + len(sound)
    )
    if len(sound) < sound_now / 2:
        reason = Counter(each.reason for each in refused).most_common(1)[0][0]
        detail = next(each.detail for each in refused if each.reason == reason)
        raise InputError(
            f"the model does not fit the records now arriving on {feeds.topics.transactions}: "
            f"{len(refused)} of the last {len(refused) + len(sound)} would be dead letters "
            f"({reason}: {detail})"
        )
    recipe = model.layout.recipe
    if (
        live
        and live.model.layout.recipe != recipe
        and not any("recipe" in headers_of(each) for each in sound)
    ):
        raise InputError(
            f"the model has recipe {recipe} and this deployment {live.model.layout.recipe}; "
            "a new recipe needs a new --name with its own input topic"
        )


def _first_unseen_verdict(model: Model, feeds: Feeds) -> int:
    """The learner reads on from here, so it never reads the verdicts of the years before."""
    training, ledger = model.training, model.new_ledger()
    span = feeds.cluster.span(feeds.topics.cases, 0)
    for case in feeds.cases(span, model):
        if (verdict := case.verdict) is None:
            continue
        standing, came_before = ledger.finding(id_key(verdict.id)), case.due_ms <= training.verdicts_until_ms
        if standing is not None:
            is_seen = came_before or standing == verdict.finding
        elif ledger.is_full:
            is_seen = came_before and verdict.time_ms <= training.end_ms
        else:
            is_seen = verdict.finding == Finding.WITHDRAWN or verdict.time_ms < training.start_ms
        if not is_seen:
            return case.offset
    return span.stop
