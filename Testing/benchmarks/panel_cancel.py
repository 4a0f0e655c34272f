"""How long the panel takes to answer Cancel: during the first build of the kernels, and during later runs.

The time runs from when the click is due until Apply can be clicked again, so it includes any stall of the event loop.
"""

import sys
import tempfile
import time
from pathlib import Path

from measures import print_table

sys.path.append(str(Path(__file__).resolve().parents[2]))

from Testing.scene import mrml
from Testing.stand_ins import desktop
from Testing.stand_ins.scenes import Session

import MultiModalRegLib as mmr


def cancel_after(tab, delay):
    """The seconds until the panel is ready again, and until the thread has ended."""
    due = time.perf_counter() + delay
    tab.bar.apply_button.click()
    desktop.wait_until(lambda: time.perf_counter() >= due)
    if not tab.bar.busy:
        return "finished first", ""
    tab.bar.cancel_button.click()
    desktop.wait_until(lambda: tab.bar.apply_button.enabled)
    ready = time.perf_counter() - due
    desktop.wait_until(lambda: tab.bar.worker.idle)
    return f"{ready:.3f}", f"{time.perf_counter() - due:.3f}"


def main():
    session = Session()
    desktop.start(session)
    widget = desktop.open_module()
    tab = widget.panel.register
    tab.sample_button.click()
    with tempfile.TemporaryDirectory() as empty_cache:
        mmr.configure(cache_dir=empty_cache)
        rows = [("First build", 1.0, *cancel_after(tab, 1.0))]
        rows += [("Run", delay, *cancel_after(tab, delay)) for delay in (0.02, 0.05, 0.1)]
        mrml.give_parents(session.scene, tab.fixed.value, tab.moving.value, "shared warp")
        rows += [("Run under a warp", delay, *cancel_after(tab, delay)) for delay in (0.1, 0.5)]
    desktop.close_module(widget)
    session.close()
    print_table(["During", "Clicked after (s)", "Panel ready (s)", "Thread ended (s)"], rows)


if __name__ == "__main__":
    main()
