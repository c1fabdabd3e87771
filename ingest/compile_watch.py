"""Who is told when a kernel has to be compiled. Importing this does not load numba."""

from typing import Protocol


class Watcher(Protocol):
    def started(self) -> None: ...

    def finished(self) -> None: ...


watchers: list[Watcher] = []
