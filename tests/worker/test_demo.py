import re

from tests.commands import ccrwatch


def test_the_demo_shows_reasons_and_picks_up_the_new_type():
    printed = ccrwatch("demo", "--day-seconds", 0).stdout
    assert "stand-in" in printed
    assert "Metrics: http://127.0.0.1:" in printed
    assert re.search(r"alert \S+, score [\d.]+, truly \w\d: F\d{4}", printed)
    counts = map(int, re.findall(r"\d+(?= of )|(?<= of )\d+", printed.splitlines()[-2]))
    known, before, after = (caught / next(counts) for caught in counts)
    assert known > 0.5
    assert after > before + 0.3
