"""What one run's alerts cost in reviews, and the cases, entities and money that they caught."""

from __future__ import annotations

import math

import numpy as np

from ccrwatch.ingest.jit import Flags, Ints
from ccrwatch.ingest.times import format_time
from ccrwatch.model.evaluation.confusion import Confusion
from ccrwatch.model.evaluation.intervals import proportion
from ccrwatch.model.scoring.money import money_of
from ccrwatch.worker.reports.backtest.results.detection import Json
from ccrwatch.worker.reports.backtest.results.evidence import Evidence


class Workload:
    """`weight` is the number of real records that an unnamed one stands for."""

    def __init__(self, evidence: Evidence, run: int, weight: float) -> None:
        named = self._named = evidence.named
        self._calendar, self._run, self._weight = evidence.calendar, run, weight
        self._days = self._calendar.days_of(named.times_ms)
        self._is_case, self._is_alert = named.is_case, named.alerts[:, run]
        self._is_repeat, self._entities = named.repeats[:, run], named.entities[:, run]
        self._money, self._has_money = money_of(named.amounts[:, run]), evidence.has_amounts[run]

    def overall(self) -> Json:
        calendar, days = self._calendar, self._calendar.period().days
        alerts, repeats = calendar.alerts[self._run].total(), calendar.repeats[self._run].total()
        counts = self._counts(calendar.records.total(), alerts, repeats, np.arange(len(self._days)))
        cleared = int((self._is_alert & self._named.is_cleared).sum())
        confusion = Confusion.of(counts["caught"], counts["alerts"], counts["cases"], counts["records"])
        return counts | {
            "alerts_per_day": counts["alerts"] / days,
            "reviews_per_day": counts["reviews"] / days,
            "alerts_cleared": cleared,
            "alerts_unreviewed": counts["alerts"] - counts["caught"] - cleared,
            "confusion": confusion._asdict() | confusion.rates(),
            "entities": self._entities_caught(),
        }

    def by_day(self, immature: set[int]) -> list[Json]:
        calendar, period = self._calendar, self._calendar.period()
        order = np.argsort(self._days, kind="stable")
        ordered, rows = self._days[order], []
        for day, records in sorted(calendar.records.items()):
            named = order[ordered.searchsorted(day) : ordered.searchsorted(day + 1)]
            rows.append(
                {"day": str(np.datetime64(day, "D")), "mature": day not in immature}
                | {"in_period": period.start_ms <= calendar.extents_ms[day][0] <= period.end_ms}
                | self._counts(
                    records, calendar.alerts[self._run][day], calendar.repeats[self._run][day], named
                )
            )
        return rows

    def by_type(self) -> list[Json]:
        rows = []
        for case_type in np.unique(self._named.case_types[self._is_case]).tolist():
            is_of_type = self._is_case & (self._named.case_types == case_type)
            cases, caught = int(is_of_type.sum()), int((is_of_type & self._is_alert).sum())
            rows.append(
                {
                    "case_type": case_type,
                    "first_seen": format_time(self._named.times_ms[is_of_type].min()),
                    "cases": cases,
                    "caught": caught,
                    "recall": proportion(caught, cases - caught),
                }
            )
        return rows

    def _counts(self, records: int, alerts: int, repeats: int, named: Ints) -> Json:
        """From what was seen to the real stream. `named` holds the rows of the named records among them."""
        cases = named[self._is_case[named]]
        caught, missed = cases[self._is_alert[cases]], cases[~self._is_alert[cases]]
        real_alerts = self._real(alerts, self._is_alert[named])
        real_reviews = real_alerts - self._real(repeats, self._is_repeat[named])
        with_cases = self._reviews_of(caught)
        return {
            "records": round(len(named) + (records - len(named)) * self._weight),
            "alerts": round(real_alerts),
            "reviews": round(real_reviews),
            "repeats": round(real_alerts) - round(real_reviews),
            "cases": len(cases),
            "caught": len(caught),
            "reviews_with_cases": with_cases,
            "recall": proportion(len(caught), len(missed)),
            "precision": self._precision(len(caught), alerts, real_alerts),
            "review_precision": self._precision(with_cases, alerts - repeats, real_reviews),
            **self._money_in(caught, missed),
        }

    def _real(self, seen: int, among_named: Flags) -> float:
        named = int(among_named.sum())
        return named + (seen - named) * self._weight

    def _precision(self, right: int, seen: int, real: float) -> object:
        wrong = max(seen - right, 0)  # models in several zones share the first one's days
        return proportion(right, wrong, (real - right) / wrong if wrong else self._weight)

    def _reviews_of(self, alerts: Ints) -> int:
        known = alerts[self._entities[alerts] != 0]
        shared = set(zip(self._days[known].tolist(), self._entities[known].tolist(), strict=True))
        return len(shared) + len(alerts) - len(known)

    def _money_in(self, caught: Ints, missed: Ints) -> Json:
        if not self._has_money:
            return dict.fromkeys(["money_caught", "money_missed", "money_share"])
        saved, lost = math.fsum(self._money[caught]), math.fsum(self._money[missed])
        return {
            "money_caught": saved,
            "money_missed": lost,
            "money_share": saved / (saved + lost) if saved + lost else None,
        }

    def _entities_caught(self) -> Json | None:
        is_known = self._is_case & (self._entities != 0)
        if not is_known.any():
            return None
        hit, caught = (len(np.unique(self._entities[rows])) for rows in (is_known, is_known & self._is_alert))
        return {"with_cases": hit, "caught": caught, "recall": proportion(caught, hit - caught)}
