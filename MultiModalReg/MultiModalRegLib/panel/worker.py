"""Work on another thread whose every answer arrives on the main one."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import qt

_WAIT_SECONDS = 0.02


class Task:
    """What the work gets: a way to the main thread, and the news that it was cancelled."""

    def __init__(self, calls: "queue.SimpleQueue[tuple[Task, Callable[[], object]]]") -> None:
        self._calls = calls
        self.stop = threading.Event()

    def post(self, function: Callable[..., object], *arguments: Any) -> None:
        """Have the main thread call a function, unless the task is cancelled by then."""
        self._calls.put((self, partial(function, *arguments)))


class Worker:
    """Runs one task at a time. Cancelling does not wait: the thread ends by itself, and is no longer heard."""

    def __init__(self, owner: Any) -> None:
        self._calls: queue.SimpleQueue[tuple[Task, Callable[[], object]]] = queue.SimpleQueue()
        self._task: Task | None = None
        self._threads: list[threading.Thread] = []
        self._timer = qt.QTimer(owner)
        self._timer.interval = 0
        self._timer.connect("timeout()", self._deliver)

    @property
    def busy(self) -> bool:
        return self._task is not None

    @property
    def idle(self) -> bool:
        """Whether cancelled threads have ended too."""
        return not self._timer.active

    def start(
        self, work: Callable[[Task], Any], done: Callable[[Any], object], failed: Callable[[Exception], object]
    ) -> None:
        """Call ``work`` on a new thread; then ``done`` with what it returns, or ``failed`` with what it raises."""
        self.cancel()
        task = self._task = Task(self._calls)

        def end(function: Callable[[Any], object], outcome: Any) -> None:
            self._task = None
            function(outcome)

        def run() -> None:
            try:
                task.post(end, done, work(task))
            except Exception as error:
                task.post(end, failed, error)

        self._threads.append(threading.Thread(target=run, name="MultiModalReg", daemon=True))
        self._threads[-1].start()
        self._timer.start()

    def cancel(self) -> None:
        if self._task is not None:
            self._task.stop.set()
            self._task = None

    def close(self) -> None:
        self.cancel()
        self._timer.stop()

    def _deliver(self) -> None:
        # Slicer's idle event loop holds the interpreter's lock. Blocking here is what lets the thread run at all.
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        calls = []
        with suppress(queue.Empty):
            calls.append(self._calls.get(timeout=_WAIT_SECONDS if self._threads else 0))
            while True:
                calls.append(self._calls.get_nowait())
        if not self._threads:
            self._timer.stop()
        for task, call in calls:
            if task is self._task:
                call()
