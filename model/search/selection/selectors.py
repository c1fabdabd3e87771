"""The selectors by name."""

from ccrwatch.model.search.selection import greedy, paths, subsets
from ccrwatch.model.search.selection.problem import Selector

SELECTORS: dict[str, Selector] = {
    "add-del": greedy.add_del,
    "stepwise": greedy.stepwise,
    "exhaustive": subsets.exhaustive,
    "genetic": subsets.genetic,
    "gmdh": subsets.gmdh,
    "stagewise": paths.stagewise,
    "fos": paths.fast_orthogonal,
    "lars": paths.lars,
    "lasso": paths.lasso,
    "ridge": paths.ridge,
    "evidence": paths.evidence,
}
