"""Progress and cancellation between launches."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import Cancelled

ProgressCallback = Callable[[float, str], object]
CancelCallback = Callable[[], bool]


@dataclass(frozen=True)
class Progress:
    """Reports to the user's callbacks for the part of a job from ``start`` to ``end``."""

    callback: ProgressCallback | None = None
    cancel: CancelCallback | None = None
    start: float = 0.0
    end: float = 1.0

    def __call__(self, fraction: float, message: str) -> None:
        if self.callback:
            self.callback(self._overall(fraction), message)
        self.check()

    def check(self) -> None:
        if self.cancel and self.cancel():
            raise Cancelled("Cancelled.")

    def part(self, start: float, end: float) -> "Progress":
        return Progress(self.callback, self.cancel, self._overall(start), self._overall(end))

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)
