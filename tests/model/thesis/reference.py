"""The method in plain numpy: dense vectors, and a sort at every step."""

import numpy as np
from scipy import special, stats

from ccrwatch.model.core.arithmetic import uniform
from ccrwatch.model.learners.thesis.features import ALPHABET

CATEGORIES = "V" * 201 + "ABCDEFGHIJ" + "K" * 40 + "VWXYZ"
_LETTERS = np.array([ALPHABET.index(letter) for letter in CATEGORIES])


def features(design, row):
    values = (np.where(row <= 200, row, 0) - design.means) * design.scales
    letters = np.eye(len(ALPHABET))[_LETTERS[row]]
    letters[np.arange(len(row)), design.usual_letters] = 0
    return np.append(values, letters)


def project_by_sorting(theta, h, radius):
    """Duchi, Hazan and Singer's algorithm, in the symbols of Selman (2015), §3.2."""
    v, a = np.sqrt(h) * np.abs(theta), 1 / np.sqrt(h)
    if a @ v <= radius:
        return theta
    order = np.argsort(-v / a)
    products, squares = np.cumsum((a * v)[order]), np.cumsum(a[order] ** 2)
    last = np.flatnonzero(products - (v / a)[order] * squares < radius)[-1]
    mu = (products[last] - radius) / squares[last]
    return np.sign(theta) * a * np.maximum(v - mu * a, 0)


class Reference:
    """Carries on from a model with a fixed c and the L1 ball, while no label delay passes."""

    def __init__(self, model):
        self.settings, self.design, parameters, replay, _ = model
        scalars, counters = parameters.scalars[0], replay.counters[0]
        self.theta = np.append(parameters.intercept, parameters.theta)
        self.squares = np.append(scalars["intercept_squares"], parameters.squares)
        self.c, self.correction = parameters.c, scalars["correction"]
        self.cases = replay.rows[: replay.stored].copy()
        self.rate = counters["cases"] / counters["records"]
        self.draws, self.cases_due = counters["draws"], counters["cases_due"]

    def step(self, codes):
        logits = []
        for row in codes[:, self.design.slots]:
            logit = self._learn(row, is_case=False)
            logits.append(self.settings.shrinkage * logit + self.correction)
            self.correction -= (self.c * special.expit(logits[-1]) - self.rate) / 200
            self.cases_due += 1 / self.settings.case_every
            if self.cases_due >= 1:
                self._learn(self.cases[int(self._draw() * len(self.cases))], is_case=True)
                self.cases_due -= 1
        return np.array(logits)

    def _draw(self):
        self.draws += 1
        return uniform(self.draws)

    def _learn(self, row, is_case):
        settings, x = self.settings, np.append(1, features(self.design, row))
        margin = self.theta @ x
        if settings.probit:
            f, not_f, density = stats.norm.cdf(margin), stats.norm.sf(margin), stats.norm.pdf(margin)
        else:
            f, not_f = special.expit(margin), special.expit(-margin)
            density = f * not_f
        odds = self.c * f / (settings.case_every * self.rate)
        slope = (odds / (1 + odds) - is_case) * density / f

        gradient, steps_theta = slope * x, True
        if abs(slope) < settings.skip_below:
            steps_theta = self._draw() < abs(slope) / settings.skip_below
            gradient[1:] = steps_theta * np.sign(slope) * settings.skip_below * x[1:]
        self.squares += gradient**2
        h = settings.delta + np.sqrt(self.squares)
        self.theta -= settings.eta * gradient / h
        if steps_theta:
            self.theta[1:] = project_by_sorting(self.theta[1:], h[1:], settings.radius)
        return np.log(f / not_f)
