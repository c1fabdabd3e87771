"""How well one model ranked the cases by its scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from ccrwatch.ingest.times import format_time
from ccrwatch.model.evaluation.bands import CALIBRATION_EDGES, FINE_EDGES, Bands
from ccrwatch.model.evaluation.confusion import Confusion
from ccrwatch.model.evaluation.intervals import auc_estimate, average_precision_estimate, proportion
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.worker.reports.backtest.results.evidence import Evidence

Json = dict[str, Any]

_CURVE_LEVELS = 400
_BUDGET_FACTORS = (0.1, 0.25, 0.5, 1, 2, 5, 10)


class Detection:
    """`weight` is the number of real records that an unnamed one stands for."""

    def __init__(self, evidence: Evidence, model: int, weight: float) -> None:
        self._named, self._weight, self._days = evidence.named, weight, evidence.calendar.period().days
        self._amounts = self._named.amounts[:, model]
        self._scores, self._is_alert = self._named.scores[:, model], self._named.alerts[:, model]
        self._is_case = self._named.is_case
        self._ranking = Ranking(self._scores[self._is_case])
        self._fine, self._coarse = Bands(FINE_EDGES), Bands(CALIBRATION_EDGES)
        self._fine.add_cases(self._scores[self._is_case])
        self._coarse.add_cases(self._scores[self._is_case])
        self._add_others(self._scores[~self._is_case], 1.0)
        for scores in evidence.unnamed_scores(model):
            self._add_others(scores, weight)

    def overall(self) -> Json:
        return {
            "auc": auc_estimate(self._ranking),
            "average_precision": average_precision_estimate(self._ranking),
            "predicted_cases": float(self._coarse.score_sums.sum()),
        }

    def thresholds(self, alerts_per_day: float) -> list[Json]:
        """With hindsight, the one fixed threshold that catches most within each of several budgets."""
        ranking = self._ranking
        flagged, caught = ranking.records_at_or_above, ranking.cases_at_or_above
        cases = int(ranking.cases.sum())
        rows: dict[int, Json] = {}
        for factor in _BUDGET_FACTORS:
            level = int(np.count_nonzero(flagged > factor * alerts_per_day * self._days))
            if level < len(flagged) and level not in rows:
                confusion = Confusion.of(caught[level], flagged[level], cases, cases + ranking.others)
                rows[level] = confusion.rates() | {
                    "threshold": ranking.levels[level],
                    "alerts_per_day": flagged[level] / self._days,
                    "caught": int(caught[level]),
                    "precision": caught[level] / flagged[level],
                }
        return list(rows.values())

    def curve(self) -> Json | None:
        if self._ranking.auc is None:
            return None
        caught, false_alerts = (each[1:] for each in self._ranking.corners(_CURVE_LEVELS))
        is_flagging = caught + false_alerts > 0
        caught, false_alerts = caught[is_flagging], false_alerts[is_flagging]
        return {
            "recall": (caught / caught[-1]).tolist(),
            "fpr": (false_alerts / false_alerts[-1]).tolist(),
            "precision": (caught / (caught + false_alerts)).tolist(),
            "alerts_per_day": ((caught + false_alerts) / self._days).tolist(),
        }

    def distribution(self) -> Json:
        bands = self._fine
        first, last = np.flatnonzero(bands.cases + bands.others)[[0, -1]]
        return {
            "edges": bands.edges[first : last + 2].tolist(),
            "cases": bands.cases[first : last + 1].tolist(),
            "others": bands.others[first : last + 1].tolist(),
        }

    def calibration(self) -> list[Json]:
        bands, rows = self._coarse, []
        for band in np.flatnonzero(bands.cases + bands.others).tolist():
            cases, seen, others = int(bands.cases[band]), int(bands.others_seen[band]), bands.others[band]
            rows.append(
                {
                    "from": bands.edges[band],
                    "to": bands.edges[band + 1],
                    "records": round(cases + others),
                    "cases": cases,
                    "mean_score": bands.score_sums[band] / (cases + others),
                    "case_rate": proportion(cases, seen, others / seen if seen else self._weight),
                }
            )
        return rows

    def missed(self) -> list[Json]:
        """Nearest misses first."""
        named, rows = self._named, np.flatnonzero(self._is_case & ~self._is_alert)
        rows = rows[np.lexsort((named.ids[rows], -self._scores[rows]))]
        needed = self._ranking.records_at_or_above[self._ranking.levels.searchsorted(self._scores[rows])]
        return [
            {
                "id": named.ids[row].decode(),
                "time": format_time(named.times_ms[row]),
                "case_type": str(named.case_types[row]),
                "score": float(self._scores[row]),
                "amount": self._amounts.item(row) if np.isfinite(self._amounts[row]) else None,
                "alerts_per_day_needed": flagged / self._days,
            }
            for row, flagged in zip(rows.tolist(), needed.tolist(), strict=True)
        ]

    def _add_others(self, scores: np.ndarray, weight: float) -> None:
        scores = np.sort(scores)  # once, and not in each tally
        for tally in (self._ranking, self._fine, self._coarse):
            tally.add_others(scores, weight)
