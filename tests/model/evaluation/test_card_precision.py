from itertools import pairwise

import numpy as np
import pytest

from ccrwatch.model.evaluation.card_precision import CardPrecision


def by_the_book(days, cards, scores, is_case, k):
    found, daily = set(), []
    for day in np.unique(days):
        today = [card for card in np.unique(cards[days == day]) if card and card not in found]
        first = sorted(today, key=lambda card: -scores[(days == day) & (cards == card)].max())[:k]
        right = {card for card in first if is_case[(days == day) & (cards == card)].any()}
        found |= right
        daily.append(len(right) / k)
    return np.mean(daily)


@pytest.mark.parametrize("k", [1, 7, 500])
@pytest.mark.parametrize("step", [37, 4000])
def test_it_is_the_handbooks_figure_however_the_records_are_cut(k, step):
    rng = np.random.default_rng(k)
    days, cards = np.sort(rng.integers(0, 10, 4000)), rng.integers(0, 150, 4000).astype(np.uint64)
    is_case = rng.random(4000) < np.where(cards < 30, 0.2, 0.005)
    columns = days, cards, (rng.random(4000) + 0.3 * is_case).round(2), is_case
    measure = CardPrecision(k)
    for start, stop in pairwise([*range(0, 4000, step), 4000]):
        measure.add(*(column[start:stop] for column in columns))
    assert measure.mean == pytest.approx(by_the_book(*columns, k))
    assert measure.mean > 0
