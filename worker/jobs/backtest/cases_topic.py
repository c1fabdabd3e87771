"""The cases topic as labels."""

from dataclasses import replace

from ccrwatch.ingest.labels import Label, Labels
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.replay.labelling import Labelling


def with_cases_topic(labelling: Labelling, feeds: Feeds, model: Model) -> Labelling:
    """As in a worker, the latest verdict on a record stands, and none holds up another record's."""
    topic = feeds.topics.cases
    if not feeds.cluster.find(topic):
        return replace(
            labelling, notes=[f"There is no topic {topic} to take labels from; --name chooses it."]
        )
    by_id: dict[str, list[Label]] = {}
    offsets: dict[Label, int] = {}
    dues_ms: dict[str, int] = {}
    unusable = 0
    for case in feeds.cases(feeds.cluster.span(topic, 0), model):
        if case.verdict is None:
            unusable += 1
            continue
        due_ms = dues_ms[case.verdict.id] = max(case.due_ms, dues_ms.get(case.verdict.id, case.due_ms))
        label = Label(case.verdict.id, case.verdict.finding, case.verdict.case_type, due_ms)
        by_id.setdefault(label.id, []).append(label)
        offsets.setdefault(label, case.offset)
    notes = [f"Left out {unusable:,} messages of {topic} that a worker would skip."] if unusable else []
    return replace(labelling, labels=Labels(by_id), offsets=offsets, notes=notes)
