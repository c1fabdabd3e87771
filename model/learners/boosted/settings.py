"""Every setting of the boosted learner that affects detection."""

from typing import NamedTuple


class Growth(NamedTuple):
    """How a group of trees is grown."""

    trees: int
    rate: float  # the share of its best value that a leaf takes
    leaf_prior: float  # the gradient each way that a leaf is taken to hold beyond its records'
    split_prior: float  # the same, when splits are compared
    least_gain: float  # the χ² that a split needs
    rows: int  # the most that one tree's splits are chosen on
    row_share: float
    feature_share: float


class BoostedSettings(NamedTuple):
    store_bytes: int = 12_000_000
    most_stored_rows: int = 32_768
    immature_weight: float = 0.1
    new_cases_per_refit: float = 0.12
    new_samples_per_refit: float = 1.0
    slices: int = 6
    growth: Growth = Growth(16, 0.07, 3.0, 0.5, 4.0, 2000, 0.7, 0.7)
    most_features: int = 64
    screening_margin: float = 8.0
    screening_rows: int = 4000
    bands: bool = True
    uses: float = 3.0
    strong_ridge: float = 50.0
    weak_ridge: float = 3.0
    most_linear_features: int = 64
    linear_share: float = 0.4
    linear_share_precision: float = 10.0
    change_z: float = 5.0
    weight_before_change: float = 0.03
    least_patch_evidence: float = 5.0


DEFAULTS = BoostedSettings()
