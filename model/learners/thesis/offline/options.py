"""What a user can ask of a fit."""

from dataclasses import dataclass, field

from ccrwatch.model.learners.thesis.settings import ThesisSettings

FOLDS = 9
OFFLINE_TOP = 75  # the features that em and gibbs keep unless told otherwise


@dataclass(frozen=True)
class Options:
    settings: ThesisSettings = field(default_factory=ThesisSettings)
    c: float | None = None  # None: learn it
    radius: float | None = None  # None: choose it
    folds: int = FOLDS
    top: int | None = None
    undersample: int | None = None  # the most records without a case label to train on
    passes: int | None = None
    c_per_type: bool = False
    known_c: dict[str, float] = field(default_factory=dict)  # by case type
    prior_sd: float = 2.5
    draws: int = 2000
    seed: int = 0
