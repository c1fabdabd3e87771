"""Drive the default learner over a simulated bank, with no shard around it."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from ccrwatch.ingest.batch import id_key, id_keys
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.simulator import Part
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.core.learner import Learner, Lesson, Records
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.core.training import Examples, TrainingSet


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


class Driver:
    """Releases each label `delay_ms` after its record."""

    def __init__(self, learner: Learner, delay_ms: int) -> None:
        self.learner, self.delay_ms = learner, delay_ms
        self._waiting: deque[Verdict] = deque()

    def run(self, parts: Iterable[Part]) -> Iterator[tuple[Part, Floats]]:
        """Each part with its logits."""
        for part in parts:
            self._waiting += [verdict for _, verdict in part.labels]
            yield part, self._score(Records(id_keys(part.batch.ids), part.batch.times_ms, part.batch.codes))

    def _score(self, records: Records) -> Floats:
        due_ms = [verdict.time_ms + self.delay_ms for verdict in self._waiting]
        cuts = np.searchsorted(records.clock_ms, due_ms, side="right")
        logits = []
        for start, stop in pairwise([0, *cuts[cuts < len(records.keys)], len(records.keys)]):
            piece = Records._make(column[start:stop] for column in records)
            logits.append(self.learner.step(piece, 1.0, np.inf)[0])
            if stop < len(records.keys):
                case, now_ms = self._waiting.popleft(), int(records.clock_ms[stop])
                lesson = Lesson(
                    id_key(case.id), CASE, case.case_type, case.time_ms, case.codes, now_ms, False
                )
                self.learner.learn(lesson)
        return np.concatenate(logits)
