import numpy as np
import pytest

from ccrwatch.worker.replay.look_ahead import LookAhead

RECORDS, BATCH, TURN = 2400, 600, 10


class Offset:
    def __init__(self, offset, scored):
        self.offset, self.scored = offset, scored

    def score(self, codes):
        self.scored.append(len(codes))
        return codes[:, 0] + self.offset


@pytest.mark.parametrize(("turns_a_predictor", "most_calls"), [(1, 240), (7, 170), (240, 24)])
def test_each_turn_has_its_own_predictors_logits_and_little_work_is_wasted(turns_a_predictor, most_calls):
    ahead, scored, codes = LookAhead(), [], np.arange(RECORDS, dtype=float)[:, None]
    for turn, first in enumerate(range(0, RECORDS, TURN)):
        if turn % turns_a_predictor == 0:
            predictor = Offset(turn, scored)
        if not (start := first % BATCH):
            ahead.begin(codes[first : first + BATCH], logits := np.empty(BATCH))
        ahead.reach(predictor, start, start + TURN)
        assert (logits[start : start + TURN] == codes[first : first + TURN, 0] + predictor.offset).all()
    assert sum(scored) <= 1.5 * RECORDS
    assert len(scored) <= most_calls
