"""The confusion matrix and its rates."""

from typing import NamedTuple


class Confusion(NamedTuple):
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float

    @staticmethod
    def of(caught: float, alerts: float, cases: float, records: float) -> "Confusion":
        return Confusion(caught, alerts - caught, cases - caught, max(records - alerts - cases + caught, 0))

    def rates(self) -> dict[str, float | None]:
        """None where nothing is under the line."""
        caught, false_alerts, missed, passed = self
        fractions = {
            "tpr": (caught, caught + missed),
            "fpr": (false_alerts, false_alerts + passed),
            "specificity": (passed, false_alerts + passed),
            "accuracy": (caught + passed, sum(self)),
        }
        return {name: above / below if below else None for name, (above, below) in fractions.items()}
