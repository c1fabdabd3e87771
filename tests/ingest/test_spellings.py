"""Numbers, flags and times as other programs write them."""

import pytest

from ccrwatch.ingest.tables.cells import AmbiguousError
from ccrwatch.ingest.tables.moments import DateStyle, parse_clock_s, parse_moment_ms
from ccrwatch.ingest.tables.numbers import label_key, parse_number
from ccrwatch.ingest.times import parse_time_ms

NUMBERS = {
    -1490.5: "1490.50 DR|1,490.50Dr|DR 1490.5|1490.50 D|$(1,490.50)|($1,490.50)|(1.490,50 €)|€ -1.490,50"
    "|–1490.5|- 1490.5|USD -1490.50|1 490,50- kr.|-R$ 1.490,50|$ (1,490.50) |1490.50 Debit|-1’490.50",
    1490.5: "1490.50 CR|CHF 1'490.50|1\u202f490,50\u00a0zł|Rs. 1,490.50|Rs.1490.50|₩1490.5|1490.50EUR"
    '|\u200e1490.5\u200b|\'1490.5|="1490.5"|0001490.50|\t1490.5  |1490.5円|US$1,490.50',
    12: "12,-|12,- €|12.",
    0: "$ -|$-",
    300: "0 days 00:05:00",
}
HALF_PAST_NINE = """202501030930
03-JAN-25 09.30.00.000000 AM|03JAN2025:09:30:00|03JAN25:09:30|03jan2025 09:30:00
Jan  3 2025  9:30AM|Jan  3 2025  9:30:00:000AM|2025-01-03 10:30:00.0000000 +01:00|2025-01-03-09.30.00.000000
2025-01-03 10:30:00+01|Fri Jan 03 01:30:00 2025 PST|Fri Jan 03 10:30:00 CET 2025|2025-01-03 04:30:00 EST
Fri, 03 Jan 2025 09:30:00 GMT|Fri Jan 03 2025 10:30:00 GMT+0100 (Central European Standard Time)
03/Jan/2025:09:30:00 +0000|3-Jan-2025 09:30:00|2025年1月3日 9:30|January 3rd, 2025 at 9:30 am|3. 1. 2025 9:30
2025-01-03 10:30:00 Europe/Berlin|2025-01-03T10:30:00+01:00[Europe/Paris]|2025-01-03 15:00 UTC+5:30
03.01.25 09:30|2025-01-03 15:00:00 +0530 IST|2025-01-03 09:30:00 +0000 UTC|20250103T093000Z|20250103 09:30:00
2025-01-03 04:30:00.000 America/New_York|2025.01.03 09:30|2025-01-03 9:30:00 a.m."""


@pytest.mark.parametrize(("value", "spellings"), NUMBERS.items())
def test_an_amount_keeps_its_sign_and_size(value, spellings):
    read = {text: parse_number(text, None) for text in spellings.split("|")}
    assert read == dict.fromkeys(read, value)


@pytest.mark.parametrize("text", ["CR1042", "A12", "12B", "5 DR CR", "-5 CR", "1-2", "12 apples", "$", "1½"])
def test_a_code_is_no_number(text):
    with pytest.raises(ValueError, match=r"\S"):
        parse_number(text, "point")


def test_a_flag_is_read_however_its_number_is_written():
    assert {label_key(text) for text in ("1", "1.0", "1.00", "1,0", "+1", "01", "1.0e+00", "b'1'", "Y")} == {
        True
    }
    assert {label_key(text) for text in ("0", "0.00", "0,0", "-0", "0E-8", "FALSE")} == {False}
    assert [label_key(text) for text in ("2.00", "-1", "Paid")] == [2, -1, "paid"]


def test_a_time_is_read_as_databases_and_statistics_packages_export_it():
    read = {text: parse_moment_ms(text) for text in HALF_PAST_NINE.replace("\n", "|").split("|")}
    assert read == dict.fromkeys(read, parse_time_ms("2025-01-03T09:30"))


@pytest.mark.parametrize(
    "text", ["March", "Jan 2025", "MAR-1234", "1.2.3", "12-34-56", "9:30", "Junction 5 1999"]
)
def test_part_of_a_date_or_a_code_is_no_date(text):
    with pytest.raises(ValueError, match=r"\S"):
        parse_moment_ms(text)


def test_the_order_holds_for_every_mark_and_a_shared_zone_name_is_ambiguous():
    for mark in "./- ":
        text = mark.join(["03", "04", "05"])
        read = [
            parse_moment_ms(text, DateStyle(order)) for order in ("day-first", "month-first", "year-first")
        ]
        assert read == list(map(parse_time_ms, ("2005-04-03", "2005-03-04", "2003-04-05")))
    with pytest.raises(AmbiguousError):
        parse_moment_ms("2025-01-03 09:30 IST")


def test_a_clock_counts_seconds_from_midnight():
    assert [parse_clock_s(text) for text in ("0:01", "12:01 AM", "1:00:30 pm", "13:00:30 PST")] == [
        60,
        60,
        46_830,
        46_830,
    ]
