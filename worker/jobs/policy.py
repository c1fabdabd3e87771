"""A model's alert policy, changed by what the user asks for."""

from dataclasses import replace

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.budget import Policy


def choose_policy(
    before: Policy, alerts_per_day: float | None, threshold: float | None, zone: str | None
) -> Policy:
    if alerts_per_day is not None and threshold is not None:
        raise InputError("give --alerts-per-day or --threshold, not both")
    try:
        policy = replace(before, zone=zone or before.zone)
    except (KeyError, ValueError, OSError):
        raise InputError(f"--zone {zone!r} is not a time zone such as Europe/Amsterdam") from None
    try:
        if alerts_per_day is not None:
            return replace(policy, alerts_per_day=float(alerts_per_day), threshold=None)
        return policy if threshold is None else replace(policy, threshold=float(threshold))
    except ValueError as error:
        raise InputError(str(error)) from None
