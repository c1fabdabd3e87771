"""Put a model live, or beside the live one as its shadow."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from ccrwatch.ingest.batch import id_key
from ccrwatch.ingest.context import CONTEXT, DETAILS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.latest_input import latest_messages, parse_runs
from ccrwatch.worker.admin.trial import Contender, try_model
from ccrwatch.worker.admin.warming import check_fits_the_history
from ccrwatch.worker.jobs.model_files import with_live_salt
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from ccrwatch.worker.kafka.feeds import (
    Action,
    Feeds,
    Lineup,
    Promotion,
    end_of_shadow_messages,
    promotion_messages,
)
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.columns import RECIPE
from ccrwatch.worker.kafka.reader import Reader, headers_of
from ccrwatch.worker.kafka.topics import check_topics, has_history
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.settings import Settings


class Promoted(NamedTuple):
    model: Model  # with other options than its file's, it has an id of its own
    notes: list[str]


def promote_model(
    settings: Settings,
    model: Model,
    options: PolicyOptions = PolicyOptions(),  # noqa: B008 - it is frozen
    frozen: bool | None = None,
    *,
    shadow: bool = False,
    force: bool = False,
    anew: bool = False,
) -> Promoted:
    """The file of the live model or of the shadow keeps that one's learner, unless `anew`."""
    is_plain = options == PolicyOptions() and frozen is None
    with promoting(settings) as feeds:
        latest = feeds.latest_promotion()
        model = with_live_salt(model, latest.model if latest else None, bool(options.rules))
        policy, frozen = options.for_model(model), model.frozen if frozen is None else frozen
        if (policy, frozen) != (model.policy, model.frozen):
            model = replace(model, policy=policy, frozen=frozen)
        if shadow:
            return start_shadow(model, feeds, anew)
        live, beside, _ = feeds.lineup()
        # Asking for exactly what is live can only mean its file.
        is_repeat = bool(live and live.model.id == model.id and not (beside and beside.model.id == model.id))
        return promote(model, feeds, force, anew or (is_plain and is_repeat))


def end_shadow(settings: Settings) -> Model:
    """Returns the model that was the shadow."""
    with promoting(settings) as feeds:
        if (shadow := feeds.lineup().shadow) is None:
            raise InputError("there is no shadow to end")
        publish(feeds, feeds.lineup(), end_of_shadow_messages())
    return shadow.model


@contextmanager
def promoting(settings: Settings) -> Iterator[Feeds]:
    cluster = Cluster(settings)
    check_topics(cluster)
    with Reader(cluster) as reader:
        yield Feeds(reader)


def promote(model: Model, feeds: Feeds, force: bool = False, anew: bool = False) -> Promoted:
    live, shadow, _ = lineup = feeds.lineup()
    check_fits_the_input(model, feeds)
    own = _fitted_alike(model, live, shadow)
    kept, notes = None if anew else own, []
    if live and _fit(model) != _fit(live.model):
        notes.append(_trial(model, kept, live, feeds, force))
    if kept:
        whose = "it has learned" if kept is live else "it has learned as the shadow"
        notes.append(f"it keeps what {whose}; --anew would start from the file")
    elif live:
        undo = (
            f"`ccrwatch rollback{feeds.cluster.settings.flags}` returns to {live.model.id} as it had learned"
        )
        notes.append(f"it starts from its file; {undo}")
    if live and str(live.model.policy) != str(model.policy):
        notes.append(f"the alerts were: {live.model.policy}")
    beside = None if own is shadow else shadow_beside(model, shadow)
    if shadow and not beside and own is not shadow:
        notes.append(f"the shadow, {shadow.model.id}, has ended: it has another recipe")
    cases_offset = own.cases_offset if own else _first_unseen_verdict(model, feeds)
    positions = {"lineage": kept and kept.lineage, "shadow": beside}
    publish(
        feeds, lineup, promotion_messages(model, cases_offset, feeds.cases_id(), Action.PROMOTE, **positions)
    )
    return Promoted(model, notes)


def start_shadow(model: Model, feeds: Feeds, anew: bool = False) -> Promoted:
    """It needs no trial, since it raises no alert."""
    live, lineup = feeds.live_promotion(), feeds.lineup()
    if model.layout.recipe != live.model.layout.recipe:
        raise InputError(
            f"a shadow scores the live records, which have recipe {live.model.layout.recipe}, and this model "
            f"has {model.layout.recipe}; compare the two with `ccrwatch backtest` on a table"
        )
    check_fits_the_input(model, feeds)
    own = _fitted_alike(model, live, lineup.shadow)
    kept, notes = None if anew else own, []
    if kept:
        notes.append(f"it starts with what the {'live model' if kept is live else 'shadow'} has learned")
    if lineup.shadow:
        notes.append(f"it replaces the shadow {lineup.shadow.model.id}, and the comparison starts over")
    cases_offset = own.cases_offset if own else _first_unseen_verdict(model, feeds)
    lineage = kept and kept.lineage
    publish(
        feeds,
        lineup,
        promotion_messages(model, cases_offset, feeds.cases_id(), Action.SHADOW, lineage=lineage),
    )
    return Promoted(model, notes)


def shadow_beside(model: Model, shadow: Promotion | None) -> int | None:
    """The shadow's position, if it can go on once this model is live."""
    return shadow.position if shadow and shadow.model.layout.recipe == model.layout.recipe else None


def publish(feeds: Feeds, based_on: Lineup, messages: list[Outgoing]) -> None:
    """Returns once every reader can see it."""
    cluster, topic = feeds.cluster, feeds.topics.models
    # One id for all promoters: a second one fences the first, so their chunks never mix.
    with transaction(cluster.settings, "promote") as producer:
        if feeds.lineup()[:2] != based_on[:2]:
            raise InputError("another promotion has just come in: see `ccrwatch models`, and try again")
        send(producer, topic, 0, messages)
    end, deadline = cluster.ends(topic, [0], undecided=True)[0], time.monotonic() + REQUEST_TIMEOUT_S
    while cluster.ends(topic, [0])[0] < end and time.monotonic() < deadline:
        time.sleep(0.01)


def _fitted_alike(model: Model, *promotions: Promotion | None) -> Promotion | None:
    """The one that differs from the model in its policy at most. The last with its very id goes first."""
    alike = [
        each
        for each in promotions
        if each and (_fit(each.model), each.model.frozen) == (_fit(model), model.frozen)
    ]
    return next((each for each in reversed(alike) if each.model.id == model.id), alike[0] if alike else None)


def _fit(model: Model) -> tuple[object, ...]:
    return model.layout.recipe, model.training, model.packed_learner


def _trial(model: Model, kept: Promotion | None, live: Promotion, feeds: Feeds, force: bool) -> str:
    updates = UpdateLog(feeds)
    latest = updates.latest()
    published = filter(None, [latest and updates.shadow_in(latest), latest])
    learned = {feeds.promotion_at(each.model_position).lineage: each.update.predictor for each in published}
    new = Contender(model, (kept and learned.get(kept.lineage)) or model.new_learner().predictor)
    current = Contender(live.model, learned.get(live.lineage) or live.model.new_learner().predictor)
    passes, finding = try_model(new, current, feeds)
    if not passes and not force:
        raise InputError(
            f"the model is far worse than the live one, {live.model.id}: {finding}. "
            "Try it with --shadow, or promote it all the same with --force"
        )
    return f"{'trial passed' if passes else 'trial failed, and overruled by --force'}: {finding}"


def check_fits_the_input(model: Model, feeds: Feeds) -> None:
    if has_history(feeds.cluster):  # which makes whatever records the live recipe asks for
        return check_fits_the_history(model, feeds)
    runs = latest_messages(feeds.reader)
    parsed = parse_runs(runs, model)
    refused = [each for part in parsed for each in part.refused]
    sound = [part.messages.message(row) for part in parsed for row in range(len(part.batch))]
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
    is_bare = bool(sound) and not any(headers_of(each).keys() & {CONTEXT, DETAILS} for each in sound)
    if is_bare and model.policy.rules and model.policy.rules.reads_columns:
        raise InputError(
            f"the rules read real values, and the records on {feeds.topics.transactions} carry none: "
            f"send raw events, or put those columns in each record's `{CONTEXT}` header"
        )
    recipe = model.layout.recipe
    if live and live.model.layout.recipe != recipe and not any(RECIPE in headers_of(each) for each in sound):
        raise InputError(
            f"the model has recipe {recipe} and this deployment {live.model.layout.recipe}; "
            "a new recipe needs a new --name with its own input topic"
        )


def _first_unseen_verdict(model: Model, feeds: Feeds) -> int:
    """The learner reads on from here, so it never reads the verdicts of the years before."""
    training, ledger = model.training, model.new_ledger()
    span = feeds.cluster.span(feeds.topics.cases, 0)
    # Those that were published before its history began are on records from before it.
    start = feeds.cluster.offsets_at(feeds.topics.cases, [0], training.start_ms)[0] if span else span.start
    for case in feeds.cases(range(start, span.stop), model):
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
