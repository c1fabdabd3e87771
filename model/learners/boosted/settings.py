"""The boosted learner's settings. `benchmarks/detection/ablation.py` measures what they are worth.

Users set none of them. Limits that only bound time or guard the arithmetic stand beside their code.
"""

from typing import NamedTuple


class Growth(NamedTuple):
    """How one slice of trees is grown."""

    trees: int = 16
    rate: float = 0.08  # the share of its best value that a leaf takes
    leaf_prior: float = 2.5  # the gradient each way that a leaf is taken to hold beyond its records'
    split_prior: float = 0.5  # the same, when splits are compared
    least_gain: float = 4.0  # the χ² that a split needs
    rows: int = 2000  # the most that one tree's splits are chosen on
    row_share: float = 0.7  # the highest chance that a row is among them


class BoostedSettings(NamedTuple):
    # The store holds as many rows as both of these allow.
    store_bytes: int = 12_000_000
    most_stored_rows: int = 32_768
    # What a record counts for before any label on it is due, so that a flood of high scores is corrected.
    immature_weight: float = 0.1

    # Either earns a refit: this share more cases, or new samples of this share of the store.
    new_cases_per_refit: float = 0.12
    new_samples_per_refit: float = 1.0

    slices: int = 6  # of trees, in a forest
    growth: Growth = Growth()
    most_features: int = 64  # that a slice may split on. A wider table is screened
    screening_margin: float = 8.0  # over 2·ln(features), the χ² that the luckiest noise feature reaches

    # The two regressions' penalties. Many weak effects need the first, and differences between
    # similar features the second.
    strong_ridge: float = 50.0
    weak_ridge: float = 3.0
    most_linear_features: int = 64
    # The normal prior on the regressions' share of the blend.
    linear_share: float = 0.5
    linear_share_precision: float = 10.0

    # The z-score at which a fall in the cases' forecasts is believed, and what the records from before
    # it then count for.
    change_z: float = 5.0
    weight_before_change: float = 0.03

    # What a new type's traits need together: their log likelihood ratios beyond the luckiest noise's.
    least_patch_evidence: float = 5.0


DEFAULTS = BoostedSettings()
