"""Apply, Cancel, progress and messages: how any tab runs a job."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import qt

from ..compute import select_device
from ..compute.progress import CancelCallback, ProgressCallback
from ..errors import DeviceError, InputError
from ..scene.nodes import Scene
from .observers import Observers
from .widgets import Widget, button, row, show_text, text_label
from .worker import Task, Worker

_STEPS = 1000


class SceneJob(Protocol):
    def run(self, progress: ProgressCallback | None, cancel: CancelCallback | None) -> Any:
        """Touches no MRML."""

    def finish(self, outcome: Any, /) -> Any:
        """Puts what ``run`` returned into the scene."""


class RunBar:
    """``apply`` is called on a click, and ``changed`` whenever work begins or ends."""

    def __init__(self, scene: Scene, tip: str, apply: Callable[[], None], changed: Callable[[], None]) -> None:
        self.widget = qt.QWidget()
        self.worker = Worker(self.widget)
        self._changed = changed
        self._obstacle = self._hint = self._message = ""
        self.apply_button = self.button("Apply", tip, apply)
        self.cancel_button = button("Cancel", "Stop, and leave the scene as it was.", self.cancel)
        self.progress_bar = qt.QProgressBar()
        self.progress_bar.setRange(0, _STEPS)
        self.status = self._voice = text_label()
        self.device = text_label()
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (row(self.apply_button, self.cancel_button), self.progress_bar, self.status, self.device):
            layout.addWidget(widget)
        self._observers = Observers()
        self._observers.add(scene, scene.StartCloseEvent, self._scene_closing)

    @property
    def busy(self) -> bool:
        return self.worker.busy

    def show(self, obstacle: str, hint: str = "") -> None:
        """``obstacle`` says why Apply is not possible now, if it is not. ``hint`` says what it will do, if unusual."""
        if (obstacle, hint) != (self._obstacle, self._hint) and not self.busy:
            self._message = ""
        self._obstacle, self._hint = obstacle, hint
        self.apply_button.enabled = not obstacle and not self.busy
        self.cancel_button.enabled = self.progress_bar.visible = self.busy
        self.say(self._message)

    def say(self, message: str) -> None:
        self._message = message
        own = message if self._voice is self.status else ""
        show_text(self._voice, message)
        show_text(self.status, own or self._obstacle or self._hint)

    def hush(self, voice: Widget = None) -> None:
        """Take the message back. The next ones appear in the label ``voice``, or else below Apply."""
        self.say("")
        self._voice = self.status if voice is None else voice

    def button(self, text: str, tip: str, clicked: Callable[[], object], voice: Widget = None) -> Widget:
        """A button whose errors become a message. One that is far from Apply has its own label, ``voice``."""

        def explained() -> None:
            self.hush(voice)
            with self.explaining():
                clicked()

        return button(text, tip, explained)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._explain(error)

    def run(self, job: SceneJob, device: str, done: Callable[[Any], object]) -> None:
        """Run a job off the main thread, and call ``done`` with what its ``finish`` returns."""

        def work(task: Task) -> Any:
            task.post(show_text, self.device, f"Device: {select_device(device).reason}")
            return job.run(lambda fraction, text: task.post(self.progress, fraction, text), task.stop.is_set)

        self.start("Starting", work, lambda outcome: done(job.finish(outcome)))

    def start(self, message: str, work: Callable[[Task], Any], done: Callable[[Any], object]) -> None:
        def succeeded(outcome: Any) -> None:
            self._ended("")
            with self.explaining():
                done(outcome)

        def failed(error: Exception) -> None:
            self._ended("")
            self._explain(error)

        self.worker.start(work, succeeded, failed)
        self.progress(0, message)
        self._changed()

    def cancel(self) -> None:
        if self.busy:
            self.worker.cancel()
            self._ended("Cancelled.")

    def close(self) -> None:
        self.worker.close()
        self._observers.clear()

    def progress(self, fraction: float, message: str) -> None:
        self.progress_bar.value = round(fraction * _STEPS)
        self.say(message)

    def _ended(self, message: str) -> None:
        show_text(self.device, "")
        self._changed()
        self.say(message)

    def _scene_closing(self) -> None:
        self.cancel()
        self.hush()

    def _explain(self, error: Exception) -> None:
        if isinstance(error, InputError | DeviceError):
            self.say(str(error))
        elif isinstance(error, MemoryError):
            self.say("There is not enough memory. Crop the volumes, or close other data.")
        else:
            logging.getLogger("MultiModalReg").error("Unexpected error", exc_info=error)
            self.say(f"Unexpected error ({type(error).__name__}: {error}). Slicer's error log has the details.")
