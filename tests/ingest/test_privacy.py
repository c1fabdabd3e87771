import polars as pl
import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import mask_cards, mask_cards_in_column, quoted

MASKED = {
    "4111111111111111": "****1111",
    "4000000000000123": "****0123",
    "card 5500-0000-0000-0004, twice": "card ****0004, twice",
    "3782 822463 10005": "****0005",
    "378282246310005.0": "****0005.0",
    "pan4222222222222": "pan****2222",
}
KEPT = [
    *("1738332300000", "20250131140500", "1738332300000000", "0.4111111111111111", "4222222222223", "12.50"),
    "12345678-1234-4234-8234-411111111117",
]


def test_a_card_number_is_shown_by_its_last_four_digits_and_other_numbers_whole():
    cells, expected = [*MASKED, *KEPT], [*MASKED.values(), *KEPT]
    assert list(map(mask_cards, cells)) == expected
    assert mask_cards_in_column(pl.Series([*cells, None])).to_list() == [*expected, None]


@pytest.mark.parametrize(("cells", "shown"), [([4111111111111111, 7], ["****1111", "7"]), ([6, 7], [6, 7])])
def test_a_column_of_integers_becomes_text_only_if_it_holds_a_card(cells, shown):
    assert mask_cards_in_column(pl.Series(cells)).to_list() == shown


def test_no_message_shows_a_card_number_or_the_start_of_one():
    assert str(InputError("the id '4111111111111111' is wrong")) == "the id '****1111' is wrong"
    assert quoted("x" * 50 + "4111111111111111") == repr("x" * 50 + "****1111")
