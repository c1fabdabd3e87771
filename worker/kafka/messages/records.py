"""Input messages to records, and refused ones to dead letters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from operator import countOf
from typing import NamedTuple, cast

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import Batch, Details
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import FAULTS, decode, describe_fault
from ccrwatch.ingest.context import CONTEXT, DETAILS, Headers
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.chunks import CHUNK_BYTES, Outgoing
from ccrwatch.worker.kafka.reader import HeaderColumns, header_columns, headers_of, offset_of, offsets_of

REASONS = ("null", "empty", "truncated", "oversized", "wrong_recipe", *FAULTS.values())

_MOST_KEY_BYTES = 1000


class Refused(NamedTuple):
    message: Message
    reason: str
    detail: str  # may quote the record, so it goes to the dead letter and never to a log


class Parsed(NamedTuple):
    batch: Batch
    offsets: Ints
    messages: list[Message]  # the batch's own
    refused: list[Refused]  # in order

    def before(self, offset: int) -> Parsed:
        rows = slice(int(self.offsets.searchsorted(offset)))
        refused = [each for each in self.refused if offset_of(each.message) < offset]
        return Parsed(self.batch[rows], self.offsets[rows], self.messages[rows], refused)


def peek_times_ms(messages: list[Message], layout: Layout) -> Ints:
    """Each message's time, with no look at the rest of it; 0 where it has none."""
    width = layout.prefix_bytes
    prefixes = np.array(list(map(Message.value, messages)), f"S{width}")
    batch, faults = decode(prefixes.view(np.uint8).reshape(-1, width), layout, features=0)
    return np.where(faults == 0, batch.times_ms, 0)


def parse_for(model: Model, messages: list[Message]) -> Parsed:
    """With the details that their headers hold, if the model has a use for them or they have any."""
    columns = header_columns(messages)
    parsed = _parse(messages, model.layout, model.features, columns)
    if columns is None or parsed.refused:
        columns = header_columns(parsed.messages, patiently=True) or {}
    absent = [None] * len(parsed.messages)
    contexts = columns.get(CONTEXT, absent)
    if model.recipe_json and (model.needs_details or DETAILS in columns):
        details = _headers_of_recipe(model.recipe_json).read(contexts, columns.get(DETAILS, absent))
    elif CONTEXT in columns:
        nothing = np.zeros((len(absent), 0))
        shown = np.fromiter(contexts, np.object_, len(absent))
        details = Details(
            np.full(len(absent), np.nan), nothing.astype(np.uint64), nothing.astype(np.float32), shown
        )
    else:
        return parsed
    return parsed._replace(batch=replace(parsed.batch, details=details))


@lru_cache(maxsize=4)
def _headers_of_recipe(recipe_json: str) -> Headers:
    return Headers(Recipe.from_json(recipe_json))


def parse_records(messages: list[Message], layout: Layout, features: int) -> Parsed:
    """Messages of one partition, in order."""
    return _parse(messages, layout, features, header_columns(messages))


def _parse(messages: list[Message], layout: Layout, features: int, columns: HeaderColumns | None) -> Parsed:
    needed = layout.prefix_bytes + features
    refused = []
    sizes = set(map(len, messages))
    if columns is None or not _are_plainly_sound(messages, sizes, layout, needed, columns.get("recipe")):
        checked = [(message, _refusal(message, layout, needed)) for message in messages]
        refused = [Refused(message, *refusal) for message, refusal in checked if refusal]
        messages = [message for message, refusal in checked if not refusal]
    values = cast(list[bytes], map(Message.value, messages))
    joined = b"".join(values if sizes == {needed} else [value[:needed] for value in values])
    rows = np.frombuffer(joined, np.uint8).reshape(len(messages), needed)
    batch, faults = decode(rows, layout, features)
    if faults.any():
        for row in np.flatnonzero(faults).tolist():
            fault = int(faults[row])
            refused.append(Refused(messages[row], FAULTS[fault], describe_fault(rows[row], fault, layout)))
        refused.sort(key=lambda each: offset_of(each.message))
        batch, messages = batch[faults == 0], [messages[row] for row in np.flatnonzero(faults == 0)]
    return Parsed(batch, offsets_of(messages), messages, refused)


def _longest(layout: Layout) -> int:
    """Our files leave off unused slots, so a message may be as wide as the default layout all the same."""
    return layout.record_bytes + max(Layout.slots - layout.slots, 0)


def _are_plainly_sound(
    messages: list[Message],
    sizes: set[int],
    layout: Layout,
    needed: int,
    recipes: Sequence[bytes | None] | None,
) -> bool:
    """A quick look that runs no Python per message. False only means "look at each"."""
    if not messages or min(sizes) < needed or max(sizes) > _longest(layout):
        return False
    if (recipes and countOf(recipes, recipes[0]) < len(recipes)) or _refusal(messages[0], layout, needed):
        return False
    spare = max(sizes) - layout.prefix_bytes - layout.slots
    if spare <= 0 or recipes:
        return True
    # The first is sound, and so is any of its size that ends alike.
    values, ending = cast(list[bytes], map(Message.value, messages)), (messages[0].value() or b"")[-spare:]
    return len(sizes) == 1 and all(map(bytes.endswith, values, repeat(ending)))


def _refusal(message: Message, layout: Layout, needed: int) -> tuple[str, str] | None:
    recipe, value = headers_of(message).get("recipe"), message.value()
    if recipe not in (None, layout.recipe):
        return "wrong_recipe", f"binned by recipe {str(recipe)[:200]!r}, and the model's is {layout.recipe!r}"
    if value is None:
        return "null", "the message has no value"
    if len(message) == 0:
        return "empty", "the message has no bytes"
    if len(message) < needed:
        return "truncated", f"{len(message):,} bytes, and the model needs {needed:,}"
    if len(message) > _longest(layout):
        return "oversized", f"{len(message):,} bytes, and a record has at most {_longest(layout):,}"
    # Not the model's features: it lacks the recipe's last ones if its history never filled them.
    if recipe is None and (slots := _slots_filled(value, layout)) > layout.slots:
        return "wrong_recipe", f"a code in slot {slots:,}, and the model's recipe has {layout.slots:,} slots"
    return None


def _slots_filled(value: bytes, layout: Layout) -> int:
    return len(value.removesuffix(layout.terminator.encode()).rstrip(b"\0")) - layout.prefix_bytes


def masked_dead_letter(refused: Refused) -> Outgoing:
    """A raw event may spell out a card number."""
    key, value, headers = dead_letter(refused._replace(detail=mask_cards(refused.detail)))
    key, value = (each and mask_cards(each.decode("latin-1")).encode("latin-1") for each in (key, value))
    return Outgoing(key, value, headers)


def dead_letter(refused: Refused) -> Outgoing:
    message = refused.message
    headers = {
        "reason": refused.reason,
        "detail": refused.detail,
        "source-topic": str(message.topic()),
        "source-partition": str(message.partition()),
        "source-offset": str(message.offset()),
        "source-bytes": str(len(message)),
    }
    key, value = message.key(), message.value()
    return Outgoing(key and key[:_MOST_KEY_BYTES], value and value[:CHUNK_BYTES], headers)
