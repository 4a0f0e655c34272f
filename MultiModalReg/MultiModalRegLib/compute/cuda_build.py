"""Compiles the kernels for a GPU with NVRTC, which needs neither a CUDA toolkit nor a driver."""

from collections.abc import Collection
from threading import Lock

from ..errors import DeviceError
from .source import kernel_arguments, source_of

_importing = Lock()


def compile_cubin(architecture: str, kernels: Collection[str] | None = None) -> bytes:
    """Machine code for an architecture such as ``sm_90``: of some kernels, or of all."""
    try:
        # cuda-core swaps its own modules as it loads, so a second thread could find one half made.
        with _importing:
            from cuda.core import Program, ProgramOptions

        options = ProgramOptions(
            arch=architecture, std="c++17", prec_div=False, prec_sqrt=False, device_as_default_execution_space=True
        )
        return bytes(Program(source_of(kernels or kernel_arguments()), "c++", options).compile("cubin").code)
    except ImportError as error:
        raise DeviceError("cuda-core is not installed") from error
    except Exception as error:  # cuda-core's errors share no public base class
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = next((line for line in lines if "error" in line), lines[0])
        raise DeviceError(f"NVRTC could not compile the kernels for {architecture} ({cause.strip()})") from error
