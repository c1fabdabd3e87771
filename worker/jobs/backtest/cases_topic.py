"""The cases topic as labels."""

from dataclasses import replace

from ccrwatch.ingest.labels import Label, Labels
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.cases import LONG_AGO_MS
from ccrwatch.worker.replay.labelling import Labelling


def with_cases_topic(labelling: Labelling, feeds: Feeds, model: Model) -> Labelling:
    """A worker applies verdicts in offset order, so each is due no sooner than those before it."""
    topic = feeds.topics.cases
    if not feeds.cluster.find(topic):
        return replace(
            labelling, notes=[f"There is no topic {topic} to take labels from; --name chooses it."]
        )
    by_id: dict[str, list[Label]] = {}
    offsets: dict[Label, int] = {}
    due_ms, unusable = LONG_AGO_MS, 0
    for case in feeds.cases(feeds.cluster.span(topic, 0), model):
        if case.verdict is None:
            unusable += 1
            continue
        due_ms = max(due_ms, case.due_ms)
        label = Label(case.verdict.id, case.verdict.finding, case.verdict.case_type, due_ms)
        by_id.setdefault(label.id, []).append(label)
        offsets.setdefault(label, case.offset)
    notes = [f"Left out {unusable:,} messages of {topic} that a worker would skip."] if unusable else []
    return replace(labelling, labels=Labels(by_id), offsets=offsets, notes=notes)
