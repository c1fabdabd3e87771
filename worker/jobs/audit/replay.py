"""Replay each scorer from its oldest kept snapshot, and compare with what was published."""

from __future__ import annotations

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.exchange import STEP_VERSION, NonFiniteError
from ccrwatch.worker.jobs.audit.comparison import Comparison, DifferenceError, Findings
from ccrwatch.worker.jobs.audit.published import Published, scored_until
from ccrwatch.worker.kafka.messages.journal import Entry, Kind
from ccrwatch.worker.stages.scorer.scoring import JournalReplay
from ccrwatch.worker.stages.scorer.snapshots import Snapshot
from ccrwatch.worker.stages.scorer.stored import Stored


def audit_partition(stored: Stored, published: Published) -> Findings:
    findings, end = Findings(stored.partition), scored_until(stored)
    journal = [entry for entry in stored.journal() if entry.sequence >= 0]
    done = journal[0].offset if journal else published.first_offsets.get(stored.partition, end)
    entries_done = 0
    try:
        if stored.partition in published.strays and not any(entry.kind == Kind.GAP for entry in journal):
            raise DifferenceError(f"offset {published.strays[stored.partition]}: an event, but no such input")
        for snapshot in stored.snapshots(newest_first=False):
            position = snapshot.position
            if position.entries < entries_done or (
                position.entries == entries_done and position.next_offset < done
            ):
                continue
            if _can_start_from(snapshot, stored) and position.next_offset <= end:
                why = findings.obstacle or "no kept snapshot or input covers it, or `recover` skipped it"
                findings.cannot_verify(range(done, position.next_offset), why)
                findings.obstacle = ""
                done, entries_done = _audit_segment(snapshot, journal, stored, published, findings)
    except DifferenceError as difference:
        findings.difference = str(difference)
        return findings
    findings.cannot_verify(
        range(done, end), findings.obstacle or "no kept snapshot with its input leads there"
    )
    return findings


def _can_start_from(snapshot: Snapshot, stored: Stored) -> bool:
    position = snapshot.position
    return (
        stored.checkpoint is not None
        and position.entries <= stored.checkpoint.entries
        and snapshot.step_version == STEP_VERSION
        and not stored.view.recreated(position.topic_ids)
        and position.next_offset >= stored.input.start
    )


def _audit_segment(
    snapshot: Snapshot, journal: list[Entry], stored: Stored, published: Published, findings: Findings
) -> tuple[int, int]:
    """Up to the next gap or change of arithmetic. Returns the offset and the journal entry that follow."""
    assert stored.checkpoint
    entries = [
        each for each in journal if snapshot.position.entries <= each.sequence < stored.checkpoint.entries
    ]
    cut = next((each for each in entries if each.kind in (Kind.GAP, Kind.STEP)), None)
    stop = (
        stored.checkpoint.next_offset if cut is None else cut.subject if cut.kind == Kind.GAP else cut.offset
    )
    # What `recover` rewound over has two events, and either may be the one that was kept.
    rescored = [range(each.offset, each.subject) for each in journal if each.kind == Kind.GAP]
    comparison = Comparison(stored, published, findings, snapshot.position.next_offset, rescored)
    try:
        followed = (each for each in entries if cut is None or each.sequence < cut.sequence)
        replay = JournalReplay(snapshot, stored.partition, followed, stored.updates)
        span = range(snapshot.position.next_offset, min(stop, stored.input.stop))
        replay.run(span, lambda parsed, scored: comparison.check(parsed, scored, replay.scoring.model))
        comparison.check_nothing_else(span.stop)
    except NonFiniteError:
        raise DifferenceError(
            f"offset {comparison.done} or later: the replay's scores are not finite"
        ) from None
    except InputError as error:  # a later snapshot may lead further
        findings.obstacle = str(error)
        return comparison.done, snapshot.position.entries
    return stop, stored.checkpoint.entries if cut is None else cut.sequence + 1
