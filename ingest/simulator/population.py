"""What the simulated bank's features look like, and how each type of case differs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest import codes
from ccrwatch.ingest.jit import Bytes, Ints, kernel

OLD_TYPES = ("A1", "B2", "C3", "D4")
NEW_TYPE = "N9"
CASE_TYPES = (*OLD_TYPES, NEW_TYPE)

_TRAITS = 4
_TRAIT_BINS = 12  # so 6% of ordinary records have each trait
_TRAIT_SHOWN = 0.9

# A feature reads its code off a wheel, on which the bins rise and then fall again. Features of
# a group start from the same random angle and stray from it by their spread, so they correlate.
_WHEEL = 8192
_GROUPS = 32
_RARE_CODES = (codes.TECHNICAL_ERROR, codes.LOGICAL_ERROR, codes.BELOW_MINIMUM, codes.ABOVE_MAXIMUM)
_TOP = codes.FIRST_TOP_VALUE
_SHAPES = (  # the shares of codes outside the bins
    dict.fromkeys(_RARE_CODES, 0.0005),
    {_TOP: 0.3, codes.ABOVE_MAXIMUM: 0.001},
    {_TOP: 0.45, _TOP + 1: 0.15, _TOP + 2: 0.07, codes.TECHNICAL_ERROR: 0.002},
    {codes.EMPTY: 0.6, codes.LOGICAL_ERROR: 0.003},
    {_TOP: 0.875, _TOP + 1: 0.125},
    {_TOP: 1.0},
)
_SHAPE_SHARES = (0.45, 0.15, 0.1, 0.13, 0.1, 0.07)
_COPIED_SHARE = 0.07


class Population(NamedTuple):
    wheels: Bytes  # a row per shape
    features: NDArray[np.uint32]  # a row per feature: shape, group, spread and whose noise it takes
    trait_features: Ints  # a row per case type
    trait_first_bins: Ints


def make_population(features: int) -> Population:
    """The same bank for every seed: only the number of features changes it."""
    rng = np.random.default_rng(features)
    shapes = rng.choice(len(_SHAPES), features, p=_SHAPE_SHARES)
    spreads = np.where(rng.random(features) < 0.4, rng.integers(_WHEEL // 16, _WHEEL // 2, features), _WHEEL)
    order = rng.permutation(features)
    telling, others = np.split(order, [len(CASE_TYPES) * _TRAITS])
    shapes[telling], spreads[telling] = 0, _WHEEL
    table = np.column_stack([shapes, rng.integers(_GROUPS, size=features), spreads, np.arange(features)])
    copies, originals = np.split(others, [int(_COPIED_SHARE * len(others))])
    table[copies] = table[rng.choice(originals, len(copies))]

    last_start = codes.LAST_BIN - _TRAIT_BINS + 1
    first_bins = [
        rng.permutation([codes.FIRST_BIN, last_start, last_start, int(rng.integers(20, 170))])
        for _ in CASE_TYPES
    ]
    return Population(
        np.array([_wheel(shares) for shares in _SHAPES]),
        table.astype(np.uint32),
        np.resize(telling, (len(CASE_TYPES), _TRAITS)),
        np.array(first_bins),
    )


def draw_ordinary(population: Population, records: int, rng: np.random.Generator) -> Bytes:
    width = len(population.features) + _GROUPS
    noise = rng.bit_generator.random_raw(records * width // 4 + 1).view(np.uint16)
    return _spin(population.wheels, population.features, noise[: records * width].reshape(records, width))


def add_traits(
    population: Population, rows: Bytes, cases: Ints, types: Ints, rng: np.random.Generator
) -> None:
    """Make these rows cases of these types. A case shows most of its type's traits, not always all."""
    case, trait = np.nonzero(rng.random((len(cases), _TRAITS)) < _TRAIT_SHOWN)
    bins = population.trait_first_bins[types[case], trait] + rng.integers(_TRAIT_BINS, size=len(case))
    rows[cases[case], population.trait_features[types[case], trait]] = bins


def _wheel(shares: dict[int, float]) -> Bytes:
    half = _WHEEL // 2
    special = np.repeat(list(shares), [round(share * half) for share in shares.values()])
    binned = half - len(special)
    rising = np.concatenate([special, codes.FIRST_BIN + np.arange(binned) * codes.LAST_BIN // max(binned, 1)])
    return np.concatenate([rising, rising[::-1]]).astype(np.uint8)


@kernel
def _spin(wheels: Bytes, features: NDArray[np.uint32], noise: NDArray[np.uint16]) -> Bytes:
    rows = np.empty((len(noise), len(features)), np.uint8)
    for row in range(len(noise)):
        angles, strays, row_codes = noise[row, :_GROUPS], noise[row, _GROUPS:], rows[row]
        for feature in range(len(features)):
            stray = strays[features[feature, 3]] * features[feature, 2] >> 16
            angle = (angles[features[feature, 1]] + stray) & (_WHEEL - 1)
            row_codes[feature] = wheels[features[feature, 0], angle]
    return rows
