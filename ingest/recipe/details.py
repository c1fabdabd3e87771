"""The columns of a recipe's `Details`, by name. Importing this does not load polars."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import Batch, Details
from ccrwatch.ingest.history import EMPTY, Events, hash_bytes, hash_spans, hash_texts
from ccrwatch.ingest.jit import Bytes, Floats, Ints, Keys, kernel
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.recipe.features import Levels, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.texts import Texts

# What R, pandas and databases write for no value. As an entity, it would join all those who have none.
_NO_ENTITY = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N", "-", "?")
_MASK_BYTES, _STAND_IN_BYTES = 8, 25  # ****1111, and then a dash and sixteen letters
_HEX_AS_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")  # digits could look like a card again
_STAR, _DASH, _LETTER_A = b"*-a"


class Place(NamedTuple):
    """Where one recipe's columns lie in batches that hold several recipes' side by side."""

    slots: slice
    hashes: slice

    def of(self, batch: Batch) -> Batch:
        details = batch.details
        if details:
            details = Details(details.amounts, details.hashes[:, self.hashes], details.values[:, self.slots])
        return Batch(batch.ids, batch.times_ms, batch.codes[:, self.slots].copy(), details)


class DetailColumns:
    """For rules: compile them with `kinds` and `hash_texts`, and decide on `numbers` and `texts`."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.salt = recipe, recipe.hash_salt
        levels = [feature.column for feature in recipe.features if isinstance(feature, Levels)]
        carried = [name for name in recipe.carry if name not in recipe.feature_names]
        self.text_places = {name: place for place, name in enumerate([*recipe.entities, *levels, *carried])}
        self.number_places = {
            feature.column: slot for slot, feature in enumerate(recipe.features) if isinstance(feature, Scale)
        }

    @cached_property
    def _no_entity(self) -> Keys:
        return self.hash_texts(_NO_ENTITY)

    @property
    def kinds(self) -> dict[str, Literal["number", "text"]]:
        return {name: "text" if name in self.text_places else "number" for name in self._names()}

    def hash_texts(self, texts: Sequence[str]) -> Keys:
        """As the cells of `Details.hashes` were hashed."""
        return hash_texts(texts, self.salt)

    def hash_column(self, name: str, cells: Texts) -> Keys:
        hashes = hash_spans(*cells, self.salt)
        if name in self.recipe.entities:
            _clear(hashes, self._no_entity)
        _read_stand_ins(*cells, hashes)
        return hashes

    def without_cards(self, texts: list[str]) -> list[str]:
        """A card number becomes its last four digits and its hash, which a table is read back by.

        So it stays the entity that it is live. One inside a longer text is only masked.
        """
        return list(map(_stand_in, texts, self.hash_texts(texts).tolist()))

    def numbers(self, details: Details, names: Iterable[str]) -> dict[str, Floats]:
        """Those of `names` that are numbers. A cell of 0.1 is 0.1 again, though it was held in 32 bits."""
        found, typed = {}, len(self.recipe.column_features)
        for name in names:
            if name == self.recipe.amount:
                found[name] = details.amounts
            elif (slot := self.number_places.get(name)) is not None:
                values = details.values[:, slot]
                found[name] = widened(values) if slot < typed else values.astype(np.float64)
        return found

    def texts(self, details: Details) -> dict[str, Keys]:
        return {name: details.hashes[:, place] for name, place in self.text_places.items()}

    def empty(self, records: int) -> Details:
        return Details(
            np.full(records, np.nan),
            np.zeros((records, len(self.text_places)), np.uint64),
            np.full((records, len(self.recipe.features)), np.nan, np.float32),
        )

    def events(self, batch: Batch) -> Events:
        """What a `History` takes of records that have details."""
        assert batch.details is not None
        hashes = batch.details.hashes[:, : len(self.recipe.entities)].T
        return Events(hash_bytes(batch.ids), batch.times_ms, hashes, batch.details.amounts)

    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self.recipe.entities, *self.recipe.feature_names, *self.text_places]))


def widened(values: NDArray[np.float32]) -> Floats:
    """The number with the fewest decimals that rounds to each value."""
    return _widened(values.astype(np.float64))


def _stand_in(text: str, hashed: int) -> str:
    masked = mask_cards(text)
    if masked == text or len(masked.strip()) != _MASK_BYTES:
        return masked
    return f"{masked.strip()}-{f'{hashed:016x}'.translate(_HEX_AS_LETTERS)}"


@kernel
def _widened(values: Floats) -> Floats:
    for row in range(len(values)):
        scale = 1.0
        while scale < 1e12 and values[row] == values[row]:
            typed = np.rint(values[row] * scale) / scale
            if np.float32(typed) == values[row]:
                values[row] = typed
                break
            scale *= 10
    return values


@kernel
def _read_stand_ins(data: Bytes, starts: Ints, stops: Ints, hashes: Keys) -> None:
    for row in range(len(starts)):
        start = starts[row]
        if (
            stops[row] - start == _STAND_IN_BYTES
            and data[start] == _STAR
            and data[start + _MASK_BYTES] == _DASH
        ):
            key, is_sound = np.uint64(0), True
            for place in range(start + _MASK_BYTES + 1, stops[row]):
                is_sound &= _LETTER_A <= data[place] < _LETTER_A + 16
                key = (key << np.uint64(4)) | np.uint64((data[place] - _LETTER_A) & 15)
            hashes[row] = key if is_sound else hashes[row]


@kernel
def _clear(hashes: Keys, unwanted: Keys) -> None:
    for each in unwanted:
        for row in range(len(hashes)):
            hashes[row] = EMPTY if hashes[row] == each else hashes[row]
