"""The simulated cards and merchants, and the payments that cards make out of habit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.jit import Flags, Floats, Ints

TERMINALS_A_MERCHANT = 3
CHANNELS = ("chip", "contactless", "wallet", "online")
COUNTRIES = {"DE": 0.5, "FR": 0.18, "NL": 0.12, "ES": 0.08, "IT": 0.06, "GB": 0.04, "US": 0.02}
CATEGORIES = {  # the share of merchants, the usual amount, and the share that sell online
    "grocery": (0.24, 28, 0.05),
    "restaurant": (0.2, 22, 0.1),
    "transport": (0.1, 6, 0.3),
    "fuel": (0.08, 50, 0),
    "clothing": (0.1, 60, 0.4),
    "health": (0.06, 25, 0.1),
    "digital": (0.08, 5, 1),
    "electronics": (0.06, 140, 0.5),
    "travel": (0.04, 220, 0.7),
    "transfer": (0.04, 80, 1),
}

# A payment before it is spelled out. `case_type` counts from 1, and is 0 for an honest payment.
PAYMENT = np.dtype(
    [("time_ms", "i8"), ("card", "i8"), ("terminal", "i8"), ("amount", "f8"), ("case_type", "i1")]
)
Drafts = NDArray[np.void]

_CARDS_A_MERCHANT = 12
_FAVOURITE_SHARE = 0.88
_TEST_PREFIXES = np.array([400_000, 555_555])  # of the numbers that payment processors publish for tests


class Market(NamedTuple):
    """Merchants are sorted by country, so a card's favourites, which are neighbours, are mostly at home."""

    activity: Floats  # by card: the running sum of shares of the traffic
    spending: Floats  # against the usual amount
    peak_hour: Floats
    first_favourite: Ints
    category: Ints  # by merchant
    country: Ints
    price: Floats
    is_online: Flags

    def any_cards(self, count: int, rng: np.random.Generator) -> Ints:
        """Busy cards come up more often."""
        cards: Ints = np.searchsorted(self.activity, rng.random(count) * self.activity[-1])
        return cards

    def favourites(self, cards: Ints, rng: np.random.Generator) -> Ints:
        merchants: Ints = self.first_favourite[cards] + rng.geometric(0.25, len(cards)) - 1
        return merchants % len(self.price)

    def usual_amounts(self, cards: Ints, merchants: Ints, rng: np.random.Generator) -> Floats:
        return self.spending[cards] * self.price[merchants] * rng.lognormal(0, 0.5, len(cards))


def make_market(cards: int) -> Market:
    """The same for every seed: only the number of cards changes it."""
    rng = np.random.default_rng(cards)
    merchants = max(3 * len(CATEGORIES), cards // _CARDS_A_MERCHANT)
    shares, prices, online_shares = np.array(list(CATEGORIES.values())).T
    category = rng.choice(len(CATEGORIES), merchants, p=shares)
    category[rng.choice(merchants, len(CATEGORIES), replace=False)] = range(len(CATEGORIES))
    return Market(
        activity=np.cumsum(rng.lognormal(0, 0.7, cards)),
        spending=rng.lognormal(0, 0.7, cards),
        peak_hour=rng.normal(14, 4.5, cards) % 24,
        first_favourite=rng.integers(merchants, size=cards),
        category=category,
        country=np.sort(rng.choice(len(COUNTRIES), merchants, p=list(COUNTRIES.values()))),
        price=prices[category] * rng.lognormal(0, 0.3, merchants),
        is_online=rng.random(merchants) < online_shares[category],
    )


def habitual(market: Market, times_ms: Ints, rng: np.random.Generator) -> Drafts:
    count = len(times_ms)
    candidates = market.any_cards(2 * count, rng).reshape(2, count)
    hours_off = np.abs((times_ms % DAY_MS / HOUR_MS - market.peak_hour[candidates] + 12) % 24 - 12)
    cards = np.where(hours_off[0] < hours_off[1], candidates[0], candidates[1])
    anywhere = rng.integers(len(market.price), size=count)
    merchants = np.where(rng.random(count) < _FAVOURITE_SHARE, market.favourites(cards, rng), anywhere)
    splurges = np.where(rng.random(count) < 0.01, 4, 1)
    amounts = market.usual_amounts(cards, merchants, rng) * splurges
    return drafts(times_ms, cards, any_terminals(merchants, rng), amounts)


def any_terminals(merchants: Ints, rng: np.random.Generator) -> Ints:
    return merchants * TERMINALS_A_MERCHANT + rng.integers(TERMINALS_A_MERCHANT, size=len(merchants))


def drafts(times_ms: Ints, cards: Ints, terminals: Ints, amounts: Floats) -> Drafts:
    made = np.zeros(len(cards), PAYMENT)
    made["time_ms"], made["card"], made["terminal"] = times_ms, cards, terminals
    made["amount"] = np.maximum(amounts, 0.5).round(2)
    return made


def card_numbers(cards: Ints) -> Ints:
    """Sixteen digits with a sound check digit, different for each of the first billion cards."""
    body = _TEST_PREFIXES[cards % 2] * 10**9 + (cards + 1) * 387_420_489 % 10**9
    total = np.zeros(len(cards), np.int64)
    for place in range(15):
        digit = body // 10**place % 10 * (2 - place % 2)
        total += digit - 9 * (digit > 9)
    numbers: Ints = body * 10 + -total % 10
    return numbers
