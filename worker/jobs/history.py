"""What a fit, a search or a backtest reads: .ccr files or a table, as one source of batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ccrwatch.ingest.bounds import Bound
from ccrwatch.ingest.ccr.header import MAGIC
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Labels, read_labels
from ccrwatch.ingest.recipe.details import Place
from ccrwatch.ingest.recipe.rules import Recipe, read_recipe, recipe_beside
from ccrwatch.ingest.source import Source
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS
from ccrwatch.worker.files import check_writable

if TYPE_CHECKING:
    from ccrwatch.ingest.table_records import TableRecords

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".gz", ".xlsx"}


class Messages(NamedTuple):
    """Where a job sends what the user should know while it runs."""

    inform: Callable[[str], None]
    warn: Callable[[str], None]

    def note(self, text: str) -> None:
        """One of a table's notes, which says itself if it is a warning."""
        (self.warn if text.startswith("Warning: ") else self.inform)(text.removeprefix("Warning: "))

    def without(self, notes: Sequence[str]) -> Messages:
        """The same, but silent on notes that were already given."""
        said = {note.removeprefix("Warning: ") for note in notes}
        return Messages(
            lambda text: None if text in said else self.inform(text),
            lambda text: None if text in said else self.warn(text),
        )


class Opened(NamedTuple):
    source: Source
    places: dict[str, Place]  # by a recipe's variant, if the source is a table


@dataclass(frozen=True)
class History:
    paths: Sequence[Path]
    labels: Sequence[Path] = ()  # without any, a table's label column gives them
    recipe: Recipe | Path | None = None
    layout: Layout | None = None
    start: Bound | None = None
    stop: Bound | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS  # for the history of a table's entities
    records: TableRecords | None = None  # the table, if it has been read already

    @property
    def is_table(self) -> bool:
        return self.layout is None and any(map(_is_table, self.paths))

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that it reads."""
        if isinstance(self.recipe, Path):
            return [*self.paths, *self.labels, self.recipe]
        return [*self.paths, *self.labels, *(recipe_beside(path) for path in self.paths if path.is_file())]

    def given_recipe(self) -> Recipe | None:
        return read_recipe(self.recipe) if isinstance(self.recipe, Path) else self.recipe

    @contextmanager
    def open(
        self,
        messages: Messages,
        recipes: Sequence[Recipe] = (),
        labels: Labels | None = None,
    ) -> Iterator[Opened]:
        """A table is encoded by each of `recipes`, or else by its own. `labels` save reading them again."""
        labels = read_labels(self.labels, self.layout) if labels is None else labels
        if not self.is_table:
            yield Opened(Source(self.paths, self.layout, labels, self.start, self.stop), {})
            return
        records = self.records or self.read_table(messages, recipes, labels, details=False)
        if labels.case_files and len(records.places) > 1:
            raise InputError(f"{labels.case_files[0]}: a case file cannot teach models of different recipes")
        labels = labels if self.labels or not records.labels.by_id else records.labels
        yield Opened(Source([records], None, labels, self.start, self.stop), records.places)

    def read_table(
        self, messages: Messages, recipes: Sequence[Recipe], labels: Labels, details: bool
    ) -> TableRecords:
        """Records have details if a recipe names entities, an amount or carried columns, or on request."""
        from ccrwatch.ingest.recipe.encoding import Settings
        from ccrwatch.ingest.table_records import TableRecords

        table = next(filter(_is_table, self.paths))
        if len(self.paths) > 1:
            raise InputError(f"{table}: give one table, or `ccrwatch encode` each and give the .ccr files")
        if not (recipes := recipes or list(filter(None, [self.given_recipe()]))):
            raise InputError(f"{table}: a table needs --recipe, which `ccrwatch recipe` learns")
        is_labelled = bool(self.labels or labels.by_id)
        settings = Settings(
            with_labels=not is_labelled,
            decimal=self.decimal,
            date_order=self.date_order,
            labels=labels if is_labelled else None,
            label_delay_ms=self.label_delay_ms,
            with_details=details or any(recipe.context_columns for recipe in recipes),
        )
        records = TableRecords(table, recipes, settings)
        for note in records.notes:
            messages.note(note)
        return records

    @contextmanager
    def open_labelled(self, messages: Messages) -> Iterator[tuple[Source, Recipe | None]]:
        """To learn from: the records with their labels, and the recipe that binned them if it is known."""
        recipe = self.given_recipe()
        if not self.labels and not (self.is_table and (recipe is None or recipe.label_column)):
            raise InputError("--labels is needed: a table of case ids, a case file, or a folder of them")
        with self.open(messages, [recipe] if recipe else []) as (source, _):
            name = source.layout.recipe
            if recipe and recipe.name != name:
                place = f"{self.recipe}: " if isinstance(self.recipe, Path) else ""
                raise InputError(
                    f"{place}this is recipe {recipe.name}, but the records were binned by {name}"
                )
            if recipe and not self.labels and not source.labels.by_id:
                raise InputError(
                    f"{self.paths[0]}: no column {recipe.label_column!r} marks a case; give --labels"
                )
            yield source, recipe or _recipe_beside(source)


def _is_table(path: Path) -> bool:
    """A bank's own records have no header to know them by, so a text table is known by its name."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(len(MAGIC))
    return start.startswith(b"PAR1") or (start != MAGIC and path.suffix.lower() in _TABLE_SUFFIXES)


def _recipe_beside(source: Source) -> Recipe | None:
    """The copy that `encode` left beside one of the files."""
    paths = (recipe_beside(file.path) for file in source.files)
    copies = (read_recipe(path) for path in paths if path.is_file())
    return next((recipe for recipe in copies if recipe.name == source.layout.recipe), None)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Before long work: no output may take the place of an input, of a file in one, or of another output."""
    taken = list(inputs)
    kinds = (".ccr", ".csv", ".tsv", ".parquet")
    taken += [file for path in taken if path.is_dir() for file in path.iterdir() if file.suffix in kinds]
    for path in filter(None, outputs):
        check_writable(path, taken)
        taken.append(path)


def parse_fraction(text: str) -> float:
    above, _, below = text.strip().replace("%", "/100").partition("/")
    try:
        if 0 < (fraction := float(above) / float(below or 1)) <= 1:
            return fraction
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(f"{text!r} is not a fraction above 0 and at most 1, such as 0.001, 1/1000 or 10%")
