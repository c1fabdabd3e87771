"""Card precision at k, from the Fraud Detection Handbook (Le Borgne and others, 2022).

Each day, cards are ranked by their highest score. The day's figure is the share of the first k that had a
case that day. A card that was found in this way is left out of all later days.
"""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys


class CardPrecision:
    """For records in time order, of which it keeps only those that can still be among a day's first k."""

    def __init__(self, k: int) -> None:
        self.k = k
        self._leaders: dict[int, tuple[list[int], list[float]]] = {}  # by day: cards and scores, best first
        self._bars: dict[int, float] = {}
        self._case_days: dict[int, set[int]] = {}  # by card

    def add(self, days: Ints, cards: Keys, scores: Floats, is_case: Flags) -> None:
        """A card of 0 is none."""
        for day, card in zip(days[is_case].tolist(), cards[is_case].tolist(), strict=True):
            self._case_days.setdefault(card, set()).add(day)
        for day in np.unique(days[cards != 0]).tolist():
            rows = np.flatnonzero((days == day) & (cards != 0) & (scores >= self._bars.get(day, -np.inf)))
            self._merge(day, cards[rows], scores[rows])

    @property
    def mean(self) -> float | None:
        found: set[int] = set()
        for day, (cards, _) in sorted(self._leaders.items()):
            first = [card for card in cards if card not in found][: self.k]
            found.update(card for card in first if day in self._case_days.get(card, ()))
        return len(found) / (self.k * len(self._leaders)) if self._leaders else None

    def _merge(self, day: int, cards: Keys, scores: Floats) -> None:
        """Only a card with a case can be left out later, so k others are enough."""
        held_cards, held_scores = self._leaders.get(day, ([], []))
        cards, scores = np.append(np.array(held_cards, np.uint64), cards), np.append(held_scores, scores)
        best: dict[int, float] = {}
        others = 0
        for row in np.lexsort((cards, -scores)):
            if (card := cards.item(row)) not in best:
                best[card] = scores.item(row)
                others += card not in self._case_days
                if others == self.k:
                    self._bars[day] = best[card]
                    break
        self._leaders[day] = list(best), list(best.values())
