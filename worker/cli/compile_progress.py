"""Tell the user why the first run after an install is slow."""

import logging
import time
from typing import TextIO

NOTICE = "Compiling for this CPU. That happens once after an install, and can take half a minute."

_SHOWN_AFTER_S, _SAID_AFTER_S = 0.5, 4.0
_ERASE_LINE = "\r\x1b[K"


class CompileProgress:
    """A line that counts on a terminal. Anywhere else, one line, and only if the wait is long."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._kernels, self._spent_s, self._started_s = stream, 0, 0.0, 0.0
        self._is_shown = self._is_said = False

    def started(self) -> None:
        self._kernels, self._started_s = self._kernels + 1, time.monotonic()
        has_logs = logging.getLogger().hasHandlers()  # a worker's standard error holds nothing else
        if self._stream.isatty() and not has_logs:
            self._is_shown = self._spent_s >= _SHOWN_AFTER_S
            if self._is_shown:
                self._write(
                    f"\rCompiling, once after an install: kernel {self._kernels}, {self._spent_s:.0f} s"
                )
        elif self._spent_s >= _SAID_AFTER_S and not self._is_said:
            self._is_said = True
            if has_logs:
                logging.getLogger("ccrwatch").info(NOTICE)
            else:
                self._write(f"{NOTICE}\n")

    def finished(self) -> None:
        self._spent_s += time.monotonic() - self._started_s
        if self._is_shown:  # the command may print before the next kernel
            self._is_shown = False
            self._write(_ERASE_LINE)

    def _write(self, text: str) -> None:
        print(text, end="", file=self._stream, flush=True)
