"""A trainer and its place in the topics, moved on a slice at a time."""

from __future__ import annotations

import logging
import time
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.model.core.learner import Samples
from ccrwatch.model.scoring.fitted import gives_finite_scores
from ccrwatch.model.scoring.scorer import joined_samples
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Promotion
from ccrwatch.worker.kafka.messages import shadow
from ccrwatch.worker.kafka.messages.cases import parse_cases
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.reports import SNAPSHOT_REQUEST, parse_report
from ccrwatch.worker.kafka.reader import MESSAGES_A_CALL, offset_of
from ccrwatch.worker.kafka.tail import Tail
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.stages.learner.backlog import Backlog
from ccrwatch.worker.stages.learner.restore import RestoredLearner
from ccrwatch.worker.stages.learner.snapshots import LIVE, RETIRED, SHADOW, LearnerPosition, snapshot_messages
from ccrwatch.worker.stages.learner.succession import succeed
from ccrwatch.worker.stages.learner.verdicts import WaitingVerdicts

_SLICE_S = 0.05  # the worker's scorers wait this long, and for one slice of the learner's own work
_REPORTS_A_POLL = 64
_LEAP_MS = 6 * HOUR_MS
_log = logging.getLogger("ccrwatch")


@dataclass
class News:
    """What has happened since its reader last replaced it."""

    verdicts: Counter[str] = field(default_factory=Counter)
    case_scores: list[float] = field(default_factory=list)  # just before each was learned


class Learning:
    def __init__(self, restored: RestoredLearner, cluster: Cluster, is_shadow: bool = False) -> None:
        self.trainer, self.position, self.waiting = restored.trainer, restored.position, restored.waiting
        self.news = News()
        self.is_settled = False  # all that could be learned has been
        self.has_learned = False  # from a verdict or by slow work; its reader clears it
        self.wants_snapshot = not restored.is_saved
        self.unsaved_messages = 0
        self.unread_verdicts = 0
        self._cluster, self._is_shadow = cluster, is_shadow
        self._backlog = Backlog(dict(enumerate(self.position.input_offsets.tolist())))
        self._samples: Tail | None = None
        self._cases: Tail | None = None
        self._input_ends: dict[int, int] = {}

    @property
    def is_finite(self) -> bool:
        return gives_finite_scores(self.trainer.learner.predictor, self.trainer.model.features)

    def advance(self, view: View) -> None:
        deadline = time.monotonic() + _SLICE_S
        self.trainer.grow(view.partitions)
        has_all_reports = self._read_reports(deadline)
        self._move_clock(view)
        has_all_verdicts = self._read_verdicts(view)
        has_applied_all = self._apply_verdicts(time.monotonic() + _SLICE_S / 2)
        while has_worked := self.trainer.work():
            self.has_learned = True
            if time.monotonic() > deadline:
                break
        self.is_settled = has_all_reports and has_all_verdicts and has_applied_all and not has_worked
        if not self.is_settled:
            self._backlog.note_progress()  # the scorers are waiting for us, so their silence means nothing

    def promote(self, promotion: Promotion, heir: RestoredLearner | None = None) -> None:
        """Go on with this learner, an `heir`, or the file's. Verdicts that it has not seen are read again."""
        position = self.position
        if promotion.lineage == position.lineage:
            self.trainer.take_policy(promotion.model)
        else:
            self.close()
            if heir:
                succeed(heir.trainer, self.trainer, promotion.model)
                self.trainer, self.waiting = heir.trainer, heir.waiting
                position.cases_offset, position.verdicts = heir.position.cases_offset, heir.position.verdicts
            else:
                self.trainer.promote(promotion.model)
                first_kept = self._cluster.span(self._cluster.topics.cases, 0).start
                position.cases_offset, position.verdicts = max(promotion.cases_offset, first_kept), 0
                self.waiting = WaitingVerdicts()
            position.lineage, position.role_since = promotion.lineage, promotion.position
        position.model_position = promotion.position
        self.wants_snapshot = self.has_learned = True

    def snapshot(self, stage: str | None = None) -> list[Outgoing]:
        """By default, for the role that it has. One that no longer gives finite scores is never saved."""
        if not self.is_finite:
            return []
        position = self._complete_position()
        if stage == RETIRED:
            position.retirements += 1
        else:
            position.snapshots += 1
            self.wants_snapshot, self.unsaved_messages = False, 0
        return snapshot_messages(position, self.trainer, stage or (SHADOW if self._is_shadow else LIVE))

    def copy(self) -> RestoredLearner:
        trainer = Trainer.restore(self.trainer.model, deepcopy(self.trainer.state()))
        return RestoredLearner(trainer, deepcopy(self._complete_position()), deepcopy(self.waiting))

    def close(self) -> None:
        for tail in filter(None, (self._samples, self._cases)):
            tail.close()
        self._samples = self._cases = None

    def _complete_position(self) -> LearnerPosition:
        reported = self._backlog.next_offsets
        self.position.waiting = np.array(self.waiting.offsets, np.int64)
        self.position.input_offsets = np.array(
            [reported.get(each, 0) for each in range(self.trainer.traffic.partitions)]
        )
        return self.position

    def _read_reports(self, deadline: float) -> bool:
        position, topic = self.position, self._cluster.topics.samples
        self._samples = self._samples or Tail(self._cluster.settings, topic, position.samples_offset)
        while messages := self._samples.poll(_REPORTS_A_POLL):
            samples = []
            for message in messages:
                if message.key() == SNAPSHOT_REQUEST.key:
                    self.wants_snapshot = True
                    continue
                if (message.key() == shadow.REPORT_KEY) != self._is_shadow:
                    continue
                try:
                    samples += self._take_report(message.value())
                except InputError as error:
                    _log.error(f"skipping {topic} offset {offset_of(message)}: {error}")
            self.trainer.observe(joined_samples(samples, self.trainer.model.features))
            self.unsaved_messages += len(messages)
            self._backlog.note_progress()
            if time.monotonic() > deadline:
                break
        position.samples_offset = self._samples.next_offset
        return not messages

    def _take_report(self, value: bytes | None) -> list[Samples]:
        """Returns its samples, since many reports' are learned as quickly as one's."""
        parsed, position = parse_report(value), self.position
        report = parsed.report
        is_own = position.role_since <= parsed.model_position <= position.model_position
        if is_own and report.samples.codes.shape[1] != self.trainer.model.features:
            raise InputError("its samples have other features than the model")
        if parsed.model_position != position.model_position:  # another policy ranked its records
            report = report._replace(bins=report.bins[:0], counts=report.counts[:0], over_threshold=0)
        self.trainer.count(report, is_own)
        position.records += report.records.item()
        self._backlog.note(parsed)
        return [report.samples] if is_own else []

    def _move_clock(self, view: View) -> None:
        trainer, clock, ends = self.trainer, self.trainer.clock, self._input_ends
        ends |= {each: end for each, end in view.ends["transactions"].items() if end > ends.get(each, 0)}
        behind = self._backlog.partitions(ends, trainer.update)
        if clock.active_ms > clock.now_ms + _LEAP_MS and not clock.behind:
            # Time leaps. A backlog may have just arrived, of which the quickest partition is already through.
            ends |= self._cluster.ends(self._cluster.topics.transactions, range(view.partitions))
            behind = self._backlog.partitions(ends, trainer.update)
        trainer.advance(behind)
        if behind:
            slowest_ms = clock.reported_ms[behind].min()
            self._backlog.give_up_on(
                [each for each in behind if clock.reported_ms[each] <= slowest_ms + _LEAP_MS]
            )

    def _read_verdicts(self, view: View) -> bool:
        position, model, topic = self.position, self.trainer.model, self._cluster.topics.cases
        self._cases = self._cases or Tail(self._cluster.settings, topic, position.cases_offset)
        if self.unread_verdicts and self._has_due_verdict():  # a flood is read no faster than it is learned
            return False
        messages = self._cases.poll()
        for case in parse_cases(messages, model.layout, model.features) if messages else []:
            if case.is_of_other_recipe:
                continue
            if case.verdict:
                self.waiting.add(case.offset, case.verdict)
            else:
                self.news.verdicts["skipped"] += 1
                _log.error(f"skipping {topic} offset {case.offset}: {case.fault}")
        position.cases_offset = self._cases.next_offset
        self.unsaved_messages += len(messages)
        unread = max(view.end("cases") - position.cases_offset, 0)
        self.unread_verdicts = unread if len(messages) == MESSAGES_A_CALL else 0
        return not messages and not unread

    def _has_due_verdict(self) -> bool:
        """A backlog is learned as it happened, each label at its own time. Else only the record matters."""
        trainer = self.trainer
        if trainer.clock.behind:
            return self.waiting.has_due(trainer.now_ms, by_label=True)
        return self.waiting.has_due(
            max(trainer.clock.latest_ms, trainer.model.training.end_ms), by_label=False
        )

    def _apply_verdicts(self, deadline: float) -> bool:
        trainer = self.trainer
        while self._has_due_verdict():
            verdict = self.waiting.pop()
            if verdict.finding == Finding.CASE and verdict.codes is not None:
                self.news.case_scores.append(sigmoid(trainer.learner.predictor.score(verdict.codes[None])[0]))
                self.position.last_case_ms = trainer.now_ms
            trainer.apply(verdict)
            self.news.verdicts[verdict.finding] += 1
            self.position.verdicts += 1
            self.has_learned = True
            if time.monotonic() > deadline:
                return False
        return True
