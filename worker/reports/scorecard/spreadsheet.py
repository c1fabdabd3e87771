"""A scorecard as one CSV table. The first column says what each row is."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path

from ccrwatch.ingest.spreadsheet import as_text_cell
from ccrwatch.worker.reports.scorecard.card import Scorecard

_COLUMNS = (
    *("row", "feature", "group", "records", "cases", "weight_of_evidence", "information_value", "points"),
    *("points_per_unit", "vif", "psi", "flagged_share", "caught_share", "precision", "formula", "note"),
)


def write_spreadsheet(card: Scorecard, path: Path) -> None:
    # The byte order mark is how Excel knows that ≥ and × are UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.DictWriter(stream, _COLUMNS)
        writer.writeheader()
        for row in _rows(card):
            writer.writerow(
                {name: as_text_cell(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
            )


def _rows(card: Scorecard) -> Iterator[Mapping[str, object]]:
    yield {
        "row": "base",
        "records": round(card.records),
        "cases": round(card.cases),
        "points": card.base_points,
        "psi": card.points_psi,
        "note": f"PSI: {card.stability_samples}",
    }
    for each in card.characteristics:
        yield {
            "row": "feature",
            "feature": each.name,
            "information_value": each.information_value,
            "points_per_unit": each.points_per_unit,
            "vif": each.vif,
            "psi": each.psi,
            "formula": each.formula,
            "note": each.cut,
        }
        for group in each.groups:
            figures = group._asdict() | {"records": round(group.records), "cases": round(group.cases)}
            yield {"row": "group", "feature": each.name, "group": figures.pop("label"), **figures}
    for cut_off in card.cut_offs:
        figures = cut_off._asdict()
        yield {"row": "cut-off", "note": figures.pop("policy"), **figures}
    for kind, dropped in (
        ("dropped candidate", card.dropped_candidates),
        ("dropped input", card.dropped_inputs),
    ):
        yield from ({"row": kind, "feature": name, "note": reason} for name, reason in dropped)
