"""Drive the default learner in this process, with no scorer, budget or files around it."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from ccrwatch.ingest.batch import id_key, id_keys
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.simulator import Part
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.core.learner import Learner, Lesson
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.core.training import Examples, TrainingSet
from tests.model.teaching import catch_up, offer


def history_of(parts: Iterable[Part], delay_ms: int, one_in: int = 1) -> TrainingSet:
    """Every labelled case and one in so many of the rest, held in memory."""
    chunks = []
    for batch, labels, _ in parts:
        status = np.zeros(len(batch), np.int8)
        status[[row for row, _ in labels]] = CASE
        rows = np.flatnonzero((status == CASE) | (np.arange(len(batch)) % one_in == 0))
        kept = batch[rows]
        chunks.append(
            Examples(id_keys(kept.ids), kept.times_ms, kept.codes, status[rows], np.zeros(len(rows), "S2"))
        )
    builder = StatisticsBuilder(chunks[0].codes.shape[1])
    for chunk in chunks:
        builder.add(chunk.codes)
    records, cases = (
        sum(len(chunk.keys) for chunk in chunks),
        sum(int(chunk.status.sum()) for chunk in chunks),
    )
    span_ms = int(chunks[0].times_ms[0]), int(chunks[-1].times_ms[-1])
    return TrainingSet(lambda: iter(chunks), builder.build(), records, cases, *span_ms, one_in, delay_ms)


def drive(
    learner: Learner, parts: Iterable[Part], delay_ms: int, records_a_turn: int = 2048
) -> Iterator[tuple[Part, Floats]]:
    """Each part with its logits. A label is learned in the first turn that ends once it is due."""
    waiting: deque[Verdict] = deque()
    for part in parts:
        waiting += [verdict for _, verdict in part.labels]
        logits = []
        for first in range(0, len(part.batch), records_a_turn):
            batch = part.batch[first : first + records_a_turn]
            logits.append(offer(learner, id_keys(batch.ids), batch.times_ms, batch.codes)[0])
            now_ms = int(batch.times_ms[-1])
            while waiting and waiting[0].time_ms + delay_ms <= now_ms:
                case = waiting.popleft()
                learner.learn(Lesson(id_key(case.id), CASE, "", case.time_ms, case.codes, now_ms, False))
            catch_up(learner, now_ms)
        yield part, np.concatenate(logits)
