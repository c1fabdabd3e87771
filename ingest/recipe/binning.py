"""The thesis's binning (Selman 2015, §1.1.2), from one column's values and never from the label.

Unlike the thesis's, the bins narrow towards both ends, where the fraud is.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ccrwatch.ingest import codes
from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.ingest.privacy import looks_personal
from ccrwatch.ingest.recipe.features import BOOLEAN, NOMINAL, ORDINAL, Levels, Scale, level_hash
from ccrwatch.ingest.tables.cells import level_key

TOP_SHARE = 0.05
MAX_LEVELS = 20_000  # rarer ones count as unseen
MANY_LEVELS = 200  # so many are likely to be people or their accounts, and are stored by hash

_BINS = codes.LAST_BIN
_TOP_CODES = range(codes.FIRST_TOP_VALUE, codes.LAST_TOP_VALUE + 1)
_OWN_BINS = 150  # for the commonest levels, when there are more levels than bins
_TAIL_BINS_PER_E = 3  # in a tail, each bin holds e^(1/3), or 1.4 times, the rows of the next one out
_TAIL_OFFSET_ROWS = 3  # which makes the outermost bin about one row wide


def learn_scale(column: str, kind: str, values: Floats, unit: str = "") -> Scale:
    """Bin any array of floats. It holds every row, NaN for an empty one, and at least one finite number."""
    distinct, counts = np.unique(values[np.isfinite(values)] + 0.0, return_counts=True)
    common = np.flatnonzero(counts > TOP_SHARE * len(values))
    tops = common[np.argsort(-counts[common], kind="stable")][: len(_TOP_CODES)]
    top_values = dict(zip(_TOP_CODES, distinct[tops].tolist(), strict=False))
    is_whole = bool((distinct == np.floor(distinct)).all())
    if len(tops) == len(distinct):  # one bin, for anything that turns up between the top values
        return Scale(
            column,
            kind,
            top_values,
            {codes.FIRST_BIN: float(distinct[0])},
            float(distinct[-1]),
            is_whole,
            unit,
        )
    distinct, counts = np.delete(distinct, tops), np.delete(counts, tops)
    bins, firsts = np.unique(_fill_with_tails(counts), return_index=True)
    edges = [float(distinct[0]), *_short_edges(distinct[firsts[1:] - 1], distinct[firsts[1:]]).tolist()]
    by_code = dict(zip((codes.FIRST_BIN + bins).tolist(), edges, strict=True))
    return Scale(column, kind, top_values, by_code, float(distinct[-1]), is_whole, unit)


def learn_nominal(column: str, counted: Iterable[tuple[str, int]]) -> Levels:
    """Common levels are top values; the others fill the bins from common to rare."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for text, count in sorted(counted, key=lambda level: (-level[1], level[0])):
        key = level_key(text)
        counts[key] += count
        spellings.setdefault(key, unicodedata.normalize("NFC", text))
    ranked = sorted(filter(None, counts), key=lambda key: (-counts[key], key))[:MAX_LEVELS]
    top_count = TOP_SHARE * counts.total()
    level_codes = [code for code, key in zip(_TOP_CODES, ranked, strict=False) if counts[key] > top_count]
    rest = np.array([counts[key] for key in ranked[len(level_codes) :]], np.int64)
    if len(rest) <= _BINS:
        bins = _fill_equally(rest, _BINS)
    else:
        bins = np.append(np.arange(_OWN_BINS), _OWN_BINS + _fill_equally(rest[_OWN_BINS:], _BINS - _OWN_BINS))
    personal = set(ranked if len(ranked) >= MANY_LEVELS else filter(looks_personal, ranked))
    levels: dict[int, list[str]] = {}
    hashed: dict[int, list[str]] = {}
    for key, code in zip(ranked, level_codes + (codes.FIRST_BIN + bins).tolist(), strict=True):
        if key in personal:
            hashed.setdefault(code, []).append(level_hash(key))
        else:
            levels.setdefault(code, []).append(spellings[key])
    return Levels(column, NOMINAL, levels, hashed)


def ordinal(column: str, order: Sequence[str]) -> Levels:
    """No level is a top value, however common: that would take it out of the order."""
    levels: dict[int, list[str]] = {}
    for rank, name in enumerate(order):
        levels.setdefault(codes.FIRST_BIN + rank * _BINS // len(order), []).append(name)
    return Levels(column, ORDINAL, levels)


def boolean(column: str) -> Levels:
    return Levels(column, BOOLEAN, {_TOP_CODES[0]: ["false"], _TOP_CODES[1]: ["true"]})


def _fill_equally(counts: Ints, bins: int) -> Ints:
    """Each value's bin is its rank's share of the whole, so a bin's number is a quantile even after ties."""
    return _one_each((np.cumsum(counts) - counts) * bins // max(1, int(counts.sum())), bins)


def _fill_with_tails(counts: Ints) -> Ints:
    """A value's bin sums its quantile, which rules the middle, and its log-odds, which rule the ends.

    A value stands at the middle of its ties, so that a common one does not swallow a rare neighbour.
    """
    rows = int(counts.sum())
    ranks = np.cumsum(counts) - counts / 2
    reach = np.log(1 + rows / _TAIL_OFFSET_ROWS)
    log_odds = np.log((ranks + _TAIL_OFFSET_ROWS) / (rows - ranks + _TAIL_OFFSET_ROWS))
    places = _TAIL_BINS_PER_E * (reach + log_odds) + (_BINS - 2 * _TAIL_BINS_PER_E * reach) * ranks / rows
    return _one_each(places.astype(np.int64), _BINS)


def _one_each(chosen: Ints, bins: int) -> Ints:
    """Move values apart, if there is room for a bin each."""
    if len(chosen) > bins:
        return chosen
    places = np.arange(len(chosen))
    return places + np.minimum(np.maximum.accumulate(chosen - places), bins - len(chosen))


def _short_edges(below: Floats, above: Floats) -> Floats:
    """A number with few digits in each gap: over `below`, and at most `above`."""
    edges = above
    with np.errstate(all="ignore"):
        finest = np.floor(np.log10(above - below))
        for exponent in (finest, finest + 1):
            scale = 10.0 ** np.abs(exponent)
            rounded = np.where(exponent < 0, np.floor(above * scale) / scale, np.floor(above / scale) * scale)
            edges = np.where((below < rounded) & (rounded <= above), rounded + 0.0, edges)
    return edges
