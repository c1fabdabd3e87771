from dataclasses import replace

import pytest
from confluent_kafka import Message

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.messages.records import parse_records

LAYOUT = Layout(id_bytes=2, slots=4, recipe="cards")
FEATURES = 3  # the history never filled the recipe's fourth slot


def reasons(endings, layout=LAYOUT, headers=None):
    values = [b"id20250101000000000DATA\1\2\3" + ending for ending in endings]
    messages = [Message(offset=offset, value=value, headers=headers) for offset, value in enumerate(values)]
    parsed = parse_records(Messages.of(messages), layout, FEATURES)
    refused = {each.message.offset(): each.reason for each in parsed.refused}
    assert parsed.batch.codes.tolist() == [[1, 2, 3]] * (len(endings) - len(refused))
    return refused


@pytest.mark.parametrize(
    ("endings", "refused"),
    [
        ([b"", b"\4", b"\4\0\0", bytes(9997)], []),
        ([b"\4\5", b"\4\5"], [0, 1]),
        ([bytes(9997), bytes(9996) + b"\1", b"\4" + bytes(9996)], [1]),
        ([bytes(3), b"\0\5", b""], [1]),
    ],
)
def test_a_code_past_the_recipes_slots_marks_another_recipes_record(endings, refused):
    assert reasons(endings) == dict.fromkeys(refused, "wrong_recipe")


def test_a_recipe_header_settles_whose_record_it_is():
    assert reasons([b"\4\5"], headers=[("recipe", b"cards")]) == {}
    assert reasons([b""], headers=[("recipe", b"loans")]) == {0: "wrong_recipe"}


def test_a_terminator_is_not_a_code():
    layout = replace(LAYOUT, terminator="\r\n")
    assert reasons([b"\4\r\n", b"\r\n", b"\0\0\r\n", b"\4\5\r\n"], layout) == {3: "wrong_recipe"}


def test_messages_come_back_whole_from_their_columns_however_those_are_cut_and_joined():
    values = [b"one", None, b"", b"three", b"four!", b"five!", None]
    headers = [
        None,
        [("recipe", b"cards")],
        [("trace", b"x"), ("context", b"{}")],
        *[[("details", b"\1\0")]] * 4,
    ]
    messages = [
        Message("in", 2, 10 * row, b"key%d" % row, value, own)
        for row, (value, own) in enumerate(zip(values, headers, strict=True))
    ]
    for cut in range(1, len(messages)):
        early, late = Messages.of(messages[:cut]), Messages.of(messages)[cut:].detached()
        joined = Messages.join([early, late])
        for row, message in enumerate(messages):
            back = joined.message(row)
            assert (back.topic(), back.partition(), back.offset()) == ("in", 2, message.offset())
            assert (back.key(), back.value()) == (message.key(), message.value())
            assert back.headers() == [each for each in message.headers() or [] if each[0] != "trace"]
        assert joined[joined.sizes >= 3].cut(1, 2).tobytes() == b"nehrouiv"
