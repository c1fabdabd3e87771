"""Simulated raw card payments in time order, with their cases and late labels."""

from collections.abc import Iterator
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.simulator.episodes import PATTERNS
from ccrwatch.ingest.simulator.market import (
    CATEGORIES,
    CHANNELS,
    COUNTRIES,
    PAYMENT,
    TERMINALS_A_MERCHANT,
    Drafts,
    Market,
    card_numbers,
    habitual,
    make_market,
)
from ccrwatch.ingest.simulator.population import NEW_TYPE
from ccrwatch.ingest.simulator.stream import Simulation, scrambled_ids
from ccrwatch.ingest.verdict import Finding, Verdict

_PAYMENTS_A_CARD_A_DAY = 1.5
_FEWEST_CARDS = 20
_MOST_A_PART = 65_536
_FEWEST_PARTS = 50


class Payments(NamedTuple):
    """Consecutive payments, all of the history or all of the live part. Verdicts have no codes."""

    frame: pl.DataFrame  # id, time, card, merchant, terminal, amount, category, country, channel
    is_live: bool
    labels: list[Verdict]  # the cases that analysts confirm, some time later
    truth: list[Verdict]  # every case, labelled or not


def payments(simulation: Simulation, cards: int | None = None) -> Iterator[Payments]:
    """Exactly `simulation.records` payments; of its settings only `features` is not used.

    Cases are stolen cards (S1), compromised terminals (T2) and card testing (C3), and from
    `new_type_from_record` on, accounts that are drained slowly (N9). By default there are as many `cards` as
    make 1.5 payments a day each. Memory holds the entities, one part, and the episodes under way.

    >>> sum(part.frame.height for part in payments(Simulation(records=1000)))
    1000
    """
    usual_cards = round(simulation.records / simulation.days / _PAYMENTS_A_CARD_A_DAY)
    market = make_market(cards or max(_FEWEST_CARDS, usual_cards))
    rng = np.random.default_rng(simulation.seed)
    waiting = np.zeros(0, PAYMENT)
    for start, stop in _ranges(simulation):
        waiting = np.concatenate([waiting, *_episodes(simulation, market, start, stop, rng)])
        is_due = waiting["time_ms"] < simulation.times_ms(np.array([stop / simulation.records]))[0]
        due, waiting = rng.permutation(waiting[is_due])[: stop - start], waiting[~is_due]
        times_ms = _any_times_ms(simulation, start, stop, stop - start - len(due), rng)
        drafts = np.concatenate([due, habitual(market, times_ms, rng)])
        yield _spell_out(simulation, market, drafts[np.argsort(drafts["time_ms"], kind="stable")], start, rng)


def _ranges(simulation: Simulation) -> Iterator[tuple[int, int]]:
    step = min(_MOST_A_PART, max(100, simulation.records // _FEWEST_PARTS))
    bounds = (0, simulation.history_records, simulation.new_type_from_record, simulation.records)
    for first, last in pairwise(bounds):
        for start in range(first, last, step):
            yield start, min(start + step, last)


def _any_times_ms(
    simulation: Simulation, start: int, stop: int, count: int, rng: np.random.Generator
) -> Ints:
    return simulation.times_ms(rng.uniform(start, stop, count) / simulation.records)


def _episodes(
    simulation: Simulation, market: Market, start: int, stop: int, rng: np.random.Generator
) -> Iterator[Drafts]:
    """Those that start among these records. They are evenly spread, so a small stream has some of each."""
    for place, pattern in enumerate(PATTERNS):
        first = simulation.new_type_from_record if pattern.case_type == NEW_TYPE else 0
        rate = pattern.share * (simulation.case_rate if pattern.case_type else 1) / pattern.payments
        before, after = (round(max(0, bound - first) * rate) for bound in (start, stop))
        drafts = pattern.draw(market, _any_times_ms(simulation, start, stop, after - before, rng), rng)
        drafts["case_type"] = place + 1 if pattern.case_type else 0
        yield drafts


def _spell_out(
    simulation: Simulation, market: Market, drafts: Drafts, start: int, rng: np.random.Generator
) -> Payments:
    cards, terminals = drafts["card"], drafts["terminal"]
    merchants = terminals // TERMINALS_A_MERCHANT
    in_person = (cards + (rng.random(len(cards)) < 0.25)) % (len(CHANNELS) - 1)
    channels = np.where(market.is_online[merchants], CHANNELS.index("online"), in_person)
    ids = scrambled_ids(start + np.arange(len(drafts)), simulation.seed)
    frame = pl.DataFrame(
        {
            "id": "p" + pl.Series(ids).cast(pl.String).str.strip_prefix("tx"),  # never a .ccr record's id
            "time": pl.Series(drafts["time_ms"].copy()).cast(pl.Datetime("ms", "UTC")),
            "card": pl.Series(card_numbers(cards)).cast(pl.String),
            "merchant": "M" + pl.Series(merchants + 1).cast(pl.String).str.zfill(5),
            "terminal": "T" + pl.Series(terminals + 1).cast(pl.String).str.zfill(6),
            "amount": drafts["amount"].copy(),
            "category": pl.Series(list(CATEGORIES)).gather(market.category[merchants]),
            "country": pl.Series(list(COUNTRIES)).gather(market.country[merchants]),
            "channel": pl.Series(CHANNELS).gather(channels),
        }
    )
    rows = np.flatnonzero(drafts["case_type"])
    delays_ms, is_labelled = simulation.draw_labels(len(rows), rng)
    cases = zip(
        frame["id"].gather(rows),
        drafts[rows][["case_type", "time_ms"]].tolist(),
        delays_ms.tolist(),
        strict=True,
    )
    truth = [
        Verdict(case_id, Finding.CASE, PATTERNS[case_type - 1].case_type, time_ms + delay_ms, time_ms, None)
        for case_id, (case_type, time_ms), delay_ms in cases
    ]
    return Payments(frame, start >= simulation.history_records, list(compress(truth, is_labelled)), truth)
