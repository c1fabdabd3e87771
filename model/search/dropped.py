"""Why the search left out each input and each runner-up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import slot_name
from ccrwatch.model.formulas.words import words
from ccrwatch.model.search.generation.penalties import WEIGHT_PENALTY, input_penalty
from ccrwatch.model.search.search import Search
from ccrwatch.model.search.selection.collinearity import MOST_VIF, decompose


class Dropped(NamedTuple):
    name: str
    reason: str


def dropped_candidates(search: Search) -> Iterator[Dropped]:
    problem, choice = search.problem(), search.choice
    chosen = problem.values(choice.subset)
    penalties = problem.penalties.of_adding(choice.subset)
    for column in range(len(choice.subset), len(search.pool)):
        values = problem.values((*choice.subset, column))
        vif = decompose(values).vifs.max()
        if vif > MOST_VIF:
            closest = int(np.argmax(np.abs(chosen @ values[-1]) / np.linalg.norm(chosen, axis=1)))
            size = f"of {vif:,.0f}" if vif < 1e6 else "without bound"
            reason = f"collinear, most of all with feature {closest + 1}: it would bring a VIF {size}"
        else:
            gain = choice.fit.loss - problem.choose((*choice.subset, column), choice).fit.loss
            reason = _reason(search, "it gains", gain, penalties[column])
        yield Dropped(words(search.pool[column].feature.tree), reason)


def dropped_inputs(search: Search, names: list[str]) -> Iterator[Dropped]:
    """`names` are the recipe's, and may be fewer than the slots."""
    space, fit, statistics = search.space, search.choice.fit, search.space.statistics
    names = names + [slot_name(slot) for slot in range(len(names), statistics.features)]
    gains = space.scanner.scan(fit.residuals, fit.curvatures, space.all_records).gains.max(axis=1)
    penalty = WEIGHT_PENALTY + 2 * search.surcharge + input_penalty(len(space.variables))
    read = set(space.positions([feature.tree for feature in search.features]))
    for position in np.argsort(-gains, kind="stable").tolist():
        if position not in read:
            reason = _reason(search, "its best step, ramp or group gains about", gains[position], penalty)
            yield Dropped(space.variables[position].name, reason)
    for slot in statistics.duplicate:
        yield Dropped(names[slot], f"a copy of {names[statistics.copy_of[slot]]}")
    for slot in statistics.constant:
        yield Dropped(names[slot], "constant")


def _reason(search: Search, gains: str, gain: float, penalty: float) -> str:
    if gain <= penalty:
        cause = "too weak"
    elif len(search.features) >= search.plan.most:
        cause = f"no room among {search.plan.most} features"
    else:
        cause = "passed over"
    return f"{cause}: {gains} {max(gain, 0):.1f}, for a penalty of {penalty:.1f}"
