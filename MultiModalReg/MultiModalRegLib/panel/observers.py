"""Observers of VTK objects that end together."""

from collections.abc import Callable
from typing import Any


class Observers:
    def __init__(self) -> None:
        self._tags: list[tuple[Any, int]] = []

    def add(self, subject: Any, event: int | str, function: Callable[[], object], priority: float = 0) -> None:
        """Observers with a higher ``priority`` are called first."""
        self._tags.append((subject, subject.AddObserver(event, lambda *_: function(), priority)))

    def clear(self) -> None:
        while self._tags:
            subject, tag = self._tags.pop()
            subject.RemoveObserver(tag)
