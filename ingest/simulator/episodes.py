"""Runs of related payments: four kinds of fraud, and the honest runs that resemble them.

Each function makes all the payments of the episodes that start at the given times.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.simulator.market import (
    CATEGORIES,
    TERMINALS_A_MERCHANT,
    Drafts,
    Market,
    any_terminals,
    drafts,
)
from ccrwatch.ingest.simulator.population import NEW_TYPE

_MINUTE_MS = 60_000


class Pattern(NamedTuple):
    case_type: str  # "" for honest payments
    share: float  # of the case rate, or of all payments if honest
    payments: int  # in an episode, on average
    duration_ms: int  # at most
    make: Callable[[Market, Ints, Ints, Generator], Drafts]

    def draw(self, market: Market, starts_ms: Ints, rng: Generator) -> Drafts:
        """`make` gets each payment's episode and time."""
        episodes = np.repeat(np.arange(len(starts_ms)), 2 + rng.poisson(self.payments - 2, len(starts_ms)))
        durations_ms = self.duration_ms * rng.uniform(0.3, 1, len(starts_ms))
        times_ms = starts_ms[episodes] + (durations_ms[episodes] * rng.random(len(episodes))).astype(np.int64)
        return self.make(market, episodes, times_ms, rng)


def _stolen_card(market: Market, episodes: Ints, times_ms: Ints, rng: Generator) -> Drafts:
    """A spree at merchants that the card has never used, for more than its owner spends."""
    cards = _one_each(market.any_cards(len(episodes), rng), episodes)
    merchants = rng.integers(len(market.price), size=len(episodes))
    amounts = market.usual_amounts(cards, merchants, rng) * rng.uniform(1.5, 4, len(episodes))
    return drafts(times_ms, cards, any_terminals(merchants, rng), amounts)


def _compromised_terminal(market: Market, episodes: Ints, times_ms: Ints, rng: Generator) -> Drafts:
    """For days, one terminal charges strangers' cards amounts that look ordinary."""
    terminals = _one_each(
        rng.integers(len(market.price) * TERMINALS_A_MERCHANT, size=len(episodes)), episodes
    )
    cards = market.any_cards(len(episodes), rng)
    return drafts(
        times_ms, cards, terminals, market.usual_amounts(cards, terminals // TERMINALS_A_MERCHANT, rng)
    )


def _card_testing(market: Market, episodes: Ints, times_ms: Ints, rng: Generator) -> Drafts:
    """Within minutes, a few cards are each tried several times for small amounts at one online terminal."""
    terminals = any_terminals(rng.choice(np.flatnonzero(market.is_online), len(episodes)), rng)
    cards = market.any_cards(4 * len(episodes), rng)[4 * episodes + rng.integers(4, size=len(episodes))]
    return drafts(times_ms, cards, _one_each(terminals, episodes), rng.lognormal(1.2, 0.8, len(episodes)))


def _slow_drain(market: Market, episodes: Ints, times_ms: Ints, rng: Generator) -> Drafts:
    """An account is taken over, and sends like amounts through one transfer service for days."""
    services = np.flatnonzero(market.category == list(CATEGORIES).index("transfer"))
    cards = _one_each(market.any_cards(len(episodes), rng), episodes)
    merchants = _one_each(rng.choice(services, len(episodes)), episodes)
    amounts = market.usual_amounts(cards, merchants, rng)[episodes] * rng.uniform(0.9, 1.1, len(episodes))
    return drafts(times_ms, cards, any_terminals(merchants, rng), amounts)


def _trip(market: Market, episodes: Ints, times_ms: Ints, rng: Generator) -> Drafts:
    """The owner spends a little more than usual, in one place away from home."""
    cards = _one_each(market.any_cards(len(episodes), rng), episodes)
    places = _one_each(rng.integers(len(market.price), size=len(episodes)), episodes)
    merchants = (places + rng.integers(6, size=len(episodes))) % len(market.price)
    amounts = 1.3 * market.usual_amounts(cards, merchants, rng)
    return drafts(times_ms, cards, any_terminals(merchants, rng), amounts)


def _errands(market: Market, episodes: Ints, times_ms: Ints, rng: Generator) -> Drafts:
    """Several payments in quick succession, at the card's own favourites."""
    cards = _one_each(market.any_cards(len(episodes), rng), episodes)
    merchants = market.favourites(cards, rng)
    return drafts(times_ms, cards, any_terminals(merchants, rng), market.usual_amounts(cards, merchants, rng))


def _one_each(draws: Ints, episodes: Ints) -> Ints:
    """Of a draw for each payment, keep one for each episode."""
    return draws[episodes]


PATTERNS = (
    Pattern("S1", 0.45, 7, 5 * HOUR_MS, _stolen_card),
    Pattern("T2", 0.3, 20, 12 * DAY_MS, _compromised_terminal),
    Pattern("C3", 0.25, 12, 15 * _MINUTE_MS, _card_testing),
    Pattern(NEW_TYPE, 0.5, 9, 3 * DAY_MS, _slow_drain),
    Pattern("", 0.03, 6, 3 * DAY_MS, _trip),
    Pattern("", 0.06, 3, 90 * _MINUTE_MS, _errands),
)
