"""Input messages to records, and refused ones to dead letters."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import Batch, Details
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import FAULTS, decode, describe_fault
from ccrwatch.ingest.ccr.stamps import parse_stamps
from ccrwatch.ingest.context import CONTEXT, DETAILS, Headers
from ccrwatch.ingest.jit import Bytes, Flags, Ints, kernel
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.chunks import CHUNK_BYTES, Outgoing
from ccrwatch.worker.kafka.messages.columns import RECIPE, Messages
from ccrwatch.worker.kafka.reader import offset_of

REASONS = ("null", "empty", "truncated", "oversized", "wrong_recipe", *FAULTS.values())

_MOST_KEY_BYTES = 1000


class Refused(NamedTuple):
    message: Message
    reason: str
    detail: str  # may quote the record, so it goes to the dead letter and never to a log


class Parsed(NamedTuple):
    batch: Batch
    messages: Messages  # the batch's own
    refused: list[Refused]  # in order

    @property
    def offsets(self) -> Ints:
        return self.messages.offsets

    def before(self, offset: int) -> Parsed:
        rows = slice(int(self.offsets.searchsorted(offset)))
        refused = [each for each in self.refused if offset_of(each.message) < offset]
        return Parsed(self.batch[rows], self.messages[rows], refused)


def peek_times_ms(messages: Messages, layout: Layout) -> Ints:
    """Each message's time, with no look at the rest of it; 0 where it has none."""
    if (is_long := messages.sizes >= layout.prefix_bytes).all():
        return parse_stamps(
            messages.cut(layout.id_bytes, layout.time_bytes), layout.time_format, layout.zone
        )[0]
    times_ms = np.zeros(len(messages), np.int64)
    times_ms[is_long] = peek_times_ms(messages[is_long], layout)
    return times_ms


def parse_for(model: Model, messages: Messages) -> Parsed:
    """With the details that their headers hold, if the model has a use for them or they have any."""
    parsed = parse_records(messages, model.layout, model.features)
    sound = parsed.messages
    if model.recipe_json and (model.needs_details or DETAILS in sound.headers):
        details = _headers_of_recipe(model.recipe_json).read(sound.header(CONTEXT), sound.header(DETAILS))
    elif CONTEXT in sound.headers:
        nothing = np.zeros((len(sound), 0))
        details = Details(
            np.full(len(sound), np.nan),
            nothing.astype(np.uint64),
            nothing.astype(np.float32),
            sound.header(CONTEXT),
        )
    else:
        return parsed
    return parsed._replace(batch=replace(parsed.batch, details=details))


@lru_cache(maxsize=4)
def _headers_of_recipe(recipe_json: str) -> Headers:
    return Headers(Recipe.from_json(recipe_json))


def parse_records(messages: Messages, layout: Layout, features: int) -> Parsed:
    needed, refused = layout.prefix_bytes + features, []
    if (is_refused := _doubtful(messages, layout, needed)).any():
        recipes = messages.header(RECIPE)
        for row in np.flatnonzero(is_refused).tolist():
            if refusal := _refusal(messages.value(row), recipes[row], layout, needed):
                refused.append(Refused(messages.message(row), *refusal))
            is_refused[row] = bool(refusal)
        messages = messages[~is_refused]
    rows = messages.cut(0, needed)
    batch, faults = decode(rows, layout, features)
    if faults.any():
        for row in np.flatnonzero(faults).tolist():
            fault = int(faults[row])
            refused.append(
                Refused(messages.message(row), FAULTS[fault], describe_fault(rows[row], fault, layout))
            )
        refused.sort(key=lambda each: offset_of(each.message))
        batch, messages = batch[faults == 0], messages[faults == 0]
    return Parsed(batch, messages, refused)


def _longest(layout: Layout) -> int:
    """Our files leave off unused slots, so a message may be as wide as the default layout all the same."""
    return layout.record_bytes + max(Layout.slots - layout.slots, 0)


def _doubtful(messages: Messages, layout: Layout, needed: int) -> Flags:
    """A quick look that runs no Python per message. The others are surely of the right size and recipe."""
    sizes, filled = messages.sizes, layout.prefix_bytes + layout.slots
    is_doubtful = (sizes < needed) | (sizes > _longest(layout))
    recipes = messages.header(RECIPE).tolist()
    if recipes.count(own := layout.recipe.encode()) == len(recipes):
        return is_doubtful
    if RECIPE in messages.headers:
        is_doubtful |= [each not in (None, own) for each in recipes]
    if sizes.max() > filled:
        terminator = np.frombuffer(layout.terminator.encode(), np.uint8)
        is_doubtful |= _go_on(messages.data, messages.starts + filled, messages.starts + sizes, terminator)
    return is_doubtful


@kernel
def _go_on(data: Bytes, starts: Ints, stops: Ints, terminator: Bytes) -> Flags:
    """Whether each span holds anything but zeros and a terminator."""
    goes_on = np.zeros(len(starts), np.bool_)
    for row in range(len(starts)):
        span = data[starts[row] : stops[row]]
        ends = len(span) >= len(terminator)
        for place in range(len(terminator) * ends):
            ends &= span[len(span) - len(terminator) + place] == terminator[place]
        bits = np.uint8(0)
        for place in range(len(span) - len(terminator) * ends):
            bits |= span[place]
        goes_on[row] = bits != 0
    return goes_on


def _refusal(
    value: bytes | None, recipe: bytes | None, layout: Layout, needed: int
) -> tuple[str, str] | None:
    if recipe is not None and (name := recipe.decode(errors="replace")) != layout.recipe:
        return "wrong_recipe", f"binned by recipe {name[:200]!r}, and the model's is {layout.recipe!r}"
    if value is None:
        return "null", "the message has no value"
    if not value:
        return "empty", "the message has no bytes"
    if len(value) < needed:
        return "truncated", f"{len(value):,} bytes, and the model needs {needed:,}"
    if len(value) > _longest(layout):
        return "oversized", f"{len(value):,} bytes, and a record has at most {_longest(layout):,}"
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
