"""What a learner is told, as opposed to what it learns."""

from typing import NamedTuple


class ThesisSettings(NamedTuple):
    """The defaults are the published ones, where the thesis has the setting."""

    radius: float = 1.0  # λ: the bound on ‖θ‖₁, or on ‖θ‖₂²
    l2_ball: bool = False
    probit: bool = False
    eta: float = 1.0
    delta: float = 0.01
    learns_c: bool = True
    prior_alpha: float = 15.0  # of the Beta prior on c
    prior_beta: float = 1.0
    lowest_c: float = 0.001  # that learning may reach
    case_every: float = 20.0  # unlabelled records between two replayed cases
    skip_below: float = 0.1  # a smaller gradient steps θ only now and then, by this much
    offset: float = 0.0  # from the link's logit to the real stream's, if the link describes a sample
    shrinkage: float = 1.0  # of the logit, where held-out records showed θ to be overconfident
    given_unlabelled: bool = False  # the score is P(case | x, unlabelled)


STARTING_C = 0.9
