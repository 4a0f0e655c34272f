"""What the peers that are built on PyTorch share."""

import sys
import time
from contextlib import contextmanager

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def timed(work, *arguments, **settings):
    """The result, and the seconds until the GPU has finished too."""
    began = time.perf_counter()
    result = work(*arguments, **settings)
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return result, time.perf_counter() - began


@contextmanager
def importing_with(**stand_ins):
    """Stand in for the file readers that a peer imports, so that it runs where they are not installed."""
    real = {name: sys.modules[name] for name in stand_ins if name in sys.modules}
    sys.modules.update(stand_ins)
    try:
        yield
    finally:
        for name in stand_ins:
            del sys.modules[name]
        sys.modules.update(real)
