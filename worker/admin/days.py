"""The days that people name."""

import time
from datetime import date

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.policy import Policy


def parse_day(text: str, policy: Policy) -> int:
    """`--day` as days since 1970. Today is today in the budget's zone."""
    days_ago = {"today": 0, "yesterday": 1}.get(text.strip().lower())
    if days_ago is not None:
        return policy.day(int(time.time() * 1000)) - days_ago
    try:
        return (date.fromisoformat(text.strip()) - date(1970, 1, 1)).days
    except ValueError:
        raise InputError(f"--day {text!r} is not a date such as 2025-01-31, today or yesterday") from None
