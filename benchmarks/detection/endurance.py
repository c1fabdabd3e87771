"""The default learner's calibration and memory over 10 million records, with instant and late labels.

python -m benchmarks.detection.endurance

The simulated bank has 100,000 records and 15 to 22 cases a day, of which 70% are labelled.
One old type stops when the history ends, and is scored again after the last record.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks import markdown
from benchmarks.detection.driving import drive, history_of
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.simulator import OLD_TYPES, Part, Simulation
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.learners.boosted.fitting import fit

RECORDS_A_DAY, HISTORY_DAYS, LIVE_DAYS, JUDGED_DAYS, ALERTS_A_DAY = 100_000, 40, 100, 30, 100
DAYS = HISTORY_DAYS + LIVE_DAYS
BANK = Simulation(DAYS * RECORDS_A_DAY, 100, DAYS, case_rate=0.00015, history_share=HISTORY_DAYS / DAYS)
DORMANT_TYPE = OLD_TYPES[0]


def without_dormant_type(set_aside: list[np.ndarray]) -> Iterator[Part]:
    for batch, labels, truth in BANK.live():
        kept = np.ones(len(batch), bool)
        kept[[row for row, case in truth if case.case_type == DORMANT_TYPE]] = False
        set_aside.append(batch.codes[~kept])
        new_row = np.cumsum(kept) - 1
        yield Part(
            batch[kept],
            *([(new_row[row], case) for row, case in each if kept[row]] for each in (labels, truth)),
        )


def measure(delay_days: int) -> list[str]:
    delay_ms, dormant, logits, is_case = delay_days * DAY_MS, [], [], []
    learner = fit(history_of(BANK.history(), delay_ms, one_in=10))
    for part, scored in drive(learner, without_dormant_type(dormant), delay_ms):
        logits.append(scored)
        is_case.append(np.isin(np.arange(len(scored)), [row for row, _ in part.truth]))
    judged = slice(-JUDGED_DAYS * RECORDS_A_DAY, None)
    logits, is_case = np.concatenate(logits)[judged], np.concatenate(is_case)[judged]
    scores, top = sigmoids(logits), np.argsort(-logits)[: JUDGED_DAYS * ALERTS_A_DAY]
    still_caught = learner.predictor.score(np.concatenate(dormant)) >= logits[top[-1]]
    return [
        f"{scores.sum() / is_case.sum():.2f}",
        f"{scores[top].sum() / is_case[top].sum():.2f}",
        f"{is_case[top].sum() / is_case.sum():.0%}",
        f"{still_caught.mean():.0%}",
        f"{len(np.unique(scores[top])):,} of {len(top):,}",
    ]


if __name__ == "__main__":
    markdown.header(
        "label delay",
        "all scores over cases",
        "alerts' scores over their cases",
        "cases caught",
        "dormant type caught",
        "distinct alert scores",
    )
    for days in (0, 5):
        markdown.row(f"{days} days", *measure(days))
