"""What fifty rules and a list of a million cards cost a backtest, and a worker that is fed raw events."""

from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch
from benchmarks.speed.banks import Banks
from benchmarks.speed.group import rate, start_worker
from tests.kafka.deployment import Deployment
from tests.kafka.faults.actions import create_topic

PAYMENTS, RULES, CARDS, REPEATS = 600_000, 50, 1_000_000, 3
MODELS = ("plain", "ruled")


def write_rules(folder: Path) -> None:
    """Few of them hit, so that the cost is theirs and not that of more alerts."""
    (folder / "cards.txt").write_text("\n".join(str(4 * 10**15 + 10**14 + each) for each in range(CARDS)))
    rules = ['[lists]\nstolen = "cards.txt"\n[[rule]]\nname = "stolen"\nalways = "card in stolen"']
    for number in range(1, RULES):
        condition = (
            f"amount > {4000 + number} and country not in ['NL', 'DE'] and score > 0.{number:02}",
            f"card_count_1h > {50 + number} and channel == 'online'",
            f"merchant == 'M{number:05}' and amount < 1 and score < 0.5",
        )[number % 3]
        action = "never" if number % 3 == 2 else "always"
        rules.append(f'[[rule]]\nname = "rule {number}"\n{action} = "{condition}"')
    (folder / "rules.toml").write_text("\n".join(rules))


def live_rate(bootstrap: str, folder: Path, model: str) -> float:
    with closing(Deployment(bootstrap, folder)) as group:
        create_topic(group, topic := f"{group.name}-raw", 1)
        group.ccrwatch("init", "--events", topic, "--partitions", 1, "--start", "earliest")
        group.ccrwatch("promote", folder / model)
        group.ccrwatch("warm", folder / "raw/history.csv")
        group.ccrwatch("publish", folder / "raw/live.csv")
        return rate(group, [start_worker(group).process], PAYMENTS // 2).per_cpu_second


def backtest_rate(folder: Path, model: str) -> float:
    command = f"backtest raw/payments.csv --labels raw/labels.csv --model {model}"
    return PAYMENTS / 2 / ccrwatch(command, folder).cpu_s


def compare(banks: Banks, bootstrap: str) -> None:
    folder = banks.folder
    ccrwatch(f"simulate -o . --records {PAYMENTS} --features 1 --days 12 --case-rate 0.001", folder)
    write_rules(folder)
    history = "raw/history.csv --labels raw/labels.csv"
    roles = "--id id --time time --entity card --entity terminal --amount amount"
    ccrwatch(f"recipe {history} {roles} -o recipe.json", folder)
    ccrwatch(f"fit {history} --recipe recipe.json -o plain", folder)
    ccrwatch(f"fit {history} --recipe recipe.json --rules rules.toml -o ruled", folder)
    header("records per CPU-second", "no rules", "with the rules", "lost")
    for title, measure in (
        ("`run`", lambda model: live_rate(bootstrap, folder, model)),
        ("`backtest`", lambda model: backtest_rate(folder, model)),
    ):
        plain, ruled = np.median([[measure(model) for model in MODELS] for _ in range(REPEATS)], axis=0)
        row(title, f"{plain:,.0f}", f"{ruled:,.0f}", f"{1 - ruled / plain:.0%}")
