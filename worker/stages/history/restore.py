"""From what Kafka holds to a history that goes on where the last commit ended, or a reason why not."""

from __future__ import annotations

import logging
from typing import NamedTuple

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import History, Specification
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.instructions import event_source, latest_instruction
from ccrwatch.worker.kafka.messages.instructions import RECOVER_KEY, EventSource
from ccrwatch.worker.kafka.messages.updates import PublishedUpdate
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.view import is_same_topic
from ccrwatch.worker.runtime.stop import Cause, StopError, no_update_error
from ccrwatch.worker.stages.history.changelog import ChangelogWriter, HistoryPosition
from ccrwatch.worker.stages.history.making import RecordMaker, event_recipe, registry_of, specification_of
from ccrwatch.worker.stages.history.stored import Changelog
from ccrwatch.worker.stages.history.verdicts import PendingVerdicts
from ccrwatch.worker.stages.history.warmed import Warmed, kinds_without_history, name_kinds

_LET_THROUGH = -(2**62)  # a run of dead letters that a person has seen does not stop the stage again
_RECENT_INSTRUCTIONS = 16  # offsets
_RETRY_S = 2.0
_log = logging.getLogger("ccrwatch")


class RestoredHistory(NamedTuple):
    maker: RecordMaker
    writer: ChangelogWriter
    source: EventSource


class StoredHistory:
    """What the topics say, without the state itself, which may be large."""

    def __init__(self, feeds: Feeds) -> None:
        self.feeds, self.reader, self.cluster = feeds, feeds.reader, feeds.cluster
        self.source = event_source(self.reader)
        self.changelog = Changelog(self.reader)
        self.position = self.changelog.last_position()
        self.raw = self.cluster.spans(self.source.topic)
        self.topic_ids = {"events": self.cluster.shape(self.source.topic).topic_id, "cases": feeds.cases_id()}

    @property
    def state_name(self) -> bytes:
        """Changes once the stage has moved on, so that a request made for one stop never answers another."""
        return f"{self.position.epoch}-{self.position.entries}".encode() if self.position else b""

    def specification(self) -> Specification | None:
        """Of the state that it holds."""
        if self.position is None:
            return None
        return specification_of(event_recipe(self.feeds.promotion_at(self.position.model_position).model))

    def lost_input(self, latest: PublishedUpdate) -> StopError | None:
        """A stop that `recover` resolves."""
        position, topic = self.position, self.source.topic
        if position is None:
            return None
        if not is_same_topic(position.topic_ids["events"], self.topic_ids["events"]):
            return _needs_recover(Cause.TOPIC_RECREATED, f"{topic} was deleted and made again")
        for partition, offset in enumerate(position.raw_offsets):
            if offset < (start := self.raw[partition].start):
                what = f"{topic}[{partition}] offsets {offset} to {start - 1} expired before they were read"
                return _needs_recover(Cause.INPUT_EXPIRED, what)
        if position.is_paused and latest.model_position == position.model_position:
            what = (
                f"the last {position.dead_run:,} messages of {topic} were all dead letters; "
                "`ccrwatch dead-letters` says why. Promoting a model that fits them resumes it"
            )
            return _needs_recover(Cause.DEAD_LETTERS, what)
        return None

    def warmth(self, wanted: Specification) -> Warmed | None:
        """The warmed history, if that specification needs it. Raises StopError if it is not there."""
        held = [each for each in [self.specification()] if each]
        if not kinds_without_history(wanted, held):
            return None
        warmed = Warmed.latest(self.reader)
        cold = kinds_without_history(wanted, [*held, warmed.specification] if warmed else held)
        if cold and not self.source.may_start_empty:
            what = f"it knows nothing of the past of {name_kinds(cold)}, so its scores would be wrong"
            remedy = (
                "Run `ccrwatch warm TABLE --labels LABELS{flags}`, or `ccrwatch init --start-empty{flags}`"
            )
            raise StopError(Cause.NOT_WARMED, what, remedy, _RETRY_S)
        return warmed if warmed and wanted.kinds_shared_with(warmed.specification) else None

    def check(self) -> tuple[PublishedUpdate, Warmed | None]:
        """Raises StopError if the stage cannot go on.

        It follows the updates and not the promotions, so that a scorer finds an update for every recipe.
        """
        if (latest := UpdateLog(self.feeds).latest()) is None:
            raise no_update_error(self.feeds)
        try:
            wanted = specification_of(event_recipe(latest.update.model))
        except InputError as error:
            raise StopError(
                Cause.NO_MODEL, str(error), "Run `ccrwatch promote MODEL{flags}`", _RETRY_S
            ) from None
        if stop := self.lost_input(latest):
            request = latest_instruction(self.reader, RECOVER_KEY, _RECENT_INSTRUCTIONS)
            if request is None or request.value() != self.state_name:
                raise stop
        return latest, self.warmth(wanted)


def restore_history(feeds: Feeds) -> RestoredHistory:
    # The last owner's offsets may have gone ahead of its entry, and it can commit until they are decided.
    feeds.reader.committed([0], feeds.topics.history)
    stored = StoredHistory(feeds)
    latest, warmed = stored.check()
    model, held = latest.update.model, stored.specification()
    wanted = specification_of(event_recipe(model))
    history, pending = _load(stored, held) if held else (History(wanted), PendingVerdicts(wanted.entities))
    pending = pending.continued_as(wanted.entities)
    if warmed:
        past, waiting = warmed.load(stored.reader, wanted)
        history = history.continued_as(wanted, past)[0] if held else past
        pending.add(waiting)
    elif held != wanted:
        history = history.continued_as(wanted)[0]
    writer = ChangelogWriter(_position(stored, latest))
    if held is None or kinds_without_history(wanted, [held]):
        writer.begin_epoch()
    maker = RecordMaker(model, history, pending, registry_of(feeds.cluster.settings, stored.source))
    return RestoredHistory(maker, writer, stored.source)


def _load(stored: StoredHistory, held: Specification) -> tuple[History, PendingVerdicts]:
    assert stored.position
    try:
        return stored.changelog.load(stored.position, held)
    except NewerFormatError:
        raise
    except InputError as error:
        remedy = "Deploy it anew under another --name, and `warm` that"
        raise StopError(Cause.NO_SNAPSHOT, f"its changelog is damaged: {error}", remedy) from error


def _position(stored: StoredHistory, latest: PublishedUpdate) -> HistoryPosition:
    position = stored.position or HistoryPosition(stored.topic_ids, stored.source.start_offsets, 0, 0)
    if stop := stored.lost_input(latest):
        _log.warning(f"the history is recovered: {stop.what}")
        position.dead_run = _LET_THROUGH if stop.cause == Cause.DEAD_LETTERS else 0
    elif position.is_paused:
        position.dead_run = 0
    is_same = {role: is_same_topic(position.topic_ids[role], now) for role, now in stored.topic_ids.items()}
    reached = dict(enumerate(position.raw_offsets)) if is_same["events"] else {}
    position.raw_offsets = [
        max(reached.get(each, 0), span.start) for each, span in sorted(stored.raw.items())
    ]
    first_verdict = stored.cluster.span(stored.cluster.topics.cases, 0).start
    position.cases_offset = max(position.cases_offset * is_same["cases"], first_verdict)
    position.topic_ids, position.model_position, position.is_paused = (
        stored.topic_ids,
        latest.model_position,
        False,
    )
    return position


def _needs_recover(cause: Cause, what: str) -> StopError:
    return StopError(cause, what, "Run `ccrwatch recover{flags}`", _RETRY_S)
