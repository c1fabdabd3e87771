"""The latest finding on each recent id, so that a repeated verdict changes nothing."""

from __future__ import annotations

from collections import OrderedDict

import numpy as np

from ccrwatch.ingest.jit import Keys
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.core.learner import State

HORIZON = 30_000  # distinct ids

_FINDINGS = (Finding.CASE, Finding.CLEARED, Finding.WITHDRAWN)  # stored by position


class Ledger:
    def __init__(self) -> None:
        self._findings: OrderedDict[int, int] = OrderedDict()

    @property
    def is_full(self) -> bool:
        """If so, older verdicts may have left it."""
        return len(self._findings) >= HORIZON

    def finding(self, key: int) -> Finding | None:
        position = self._findings.get(key)
        return None if position is None else _FINDINGS[position]

    def decided(self, keys: Keys) -> list[int]:
        """The rows of those that are confirmed or cleared."""
        withdrawn = _FINDINGS.index(Finding.WITHDRAWN)
        return [
            row for row, key in enumerate(keys.tolist()) if self._findings.get(key, withdrawn) != withdrawn
        ]

    def record(self, key: int, finding: Finding) -> None:
        self._findings[key] = _FINDINGS.index(finding)
        self._findings.move_to_end(key)
        if len(self._findings) > HORIZON:
            self._findings.popitem(last=False)

    def state(self) -> State:
        return {
            "keys": np.fromiter(self._findings, np.uint64),
            "findings": bytes(self._findings.values()),
        }

    @staticmethod
    def restore(state: State) -> Ledger:
        if max(state["findings"], default=0) >= len(_FINDINGS):
            raise ValueError("its ledger holds an unknown finding")
        ledger = Ledger()
        ledger._findings.update(zip(state["keys"].tolist(), state["findings"], strict=True))
        return ledger
