"""Progress on standard error: one line that a terminal rewrites, or a line now and then for a log."""

import sys
from datetime import timedelta
from time import monotonic

_TERMINAL_EVERY_S, _LOG_EVERY_S = 0.5, 15.0


class Progress:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._first: tuple[float, float] | None = None  # after the first chunk, which pays for compiling
        self._shown_s = monotonic()

    def show(self, records: int, share: float) -> None:
        now_s = monotonic()
        self._first = first_s, first_share = self._first or (now_s, share)
        if now_s - self._shown_s < (_TERMINAL_EVERY_S if self._is_terminal else _LOG_EVERY_S):
            return
        self._shown_s = now_s
        text = f"{min(share, 1):4.0%}  {records:,} records"
        if first_share < share < 1:
            left_s = (now_s - first_s) * (1 - share) / (share - first_share)
            text += f", {timedelta(seconds=round(left_s))} left"
        self._write(f"\r{text}\x1b[K" if self._is_terminal else f"{text}\n")

    def close(self) -> None:
        if self._is_terminal:
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        sys.stderr.write(text)
        sys.stderr.flush()
