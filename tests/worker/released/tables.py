"""Simulated tables with every kind of column, from which a release's sample recipes were learned.

Each was made by `ccrwatch recipe TABLE -o … OPTIONS`, and its records by `ccrwatch encode`.
"""

from datetime import datetime, timedelta

import polars as pl

OPTIONS = "--id id --time at --label outcome --positive bad --ordinal size=S,M,L --nominal fee"
ROWS = range(240)


def write_table(path):
    times = [datetime(2025, 1, 1) + timedelta(hours=5 * row, minutes=row * row % 59) for row in ROWS]
    table = pl.DataFrame(
        {
            "id": [f"tx{row}" for row in ROWS],
            "at": times,
            "amount": [None if row % 31 == 7 else row * 7919 % 1009 * 1.25 for row in ROWS],
            "rate": pl.Series([(0.1, 9.99, 0.3)[row % 3] for row in ROWS], dtype=pl.Float32),
            "fee": pl.Series([(0.1, 0.7)[row % 2] for row in ROWS], dtype=pl.Float32),
            "price": [("3.000 €", "12,50 €", "7,25 €")[row % 3] for row in ROWS],
            "balance": [f"{row % 40 + 1}.00{' DR' * (row % 5 > 0)}" for row in ROWS],
            "email": [f"person{row % 30}@example.com" for row in ROWS],
            "clock": [f"{row % 6:02}:15:00" for row in ROWS],
            "born": [f"{row % 28 + 1:02}.02.{50 + row % 45}" for row in ROWS],
            "size": ["SML"[row % 3] for row in ROWS],
            "online": [row % 4 == 0 for row in ROWS],
            "outcome": ["good" if row % 11 else "bad" for row in ROWS],
        }
    )
    table.write_parquet(path) if path.suffix == ".parquet" else table.write_csv(path)
    return path
