"""Compiles the kernels for a GPU with NVRTC, which needs neither a CUDA toolkit nor a driver."""

from collections.abc import Collection
from threading import Lock
from typing import Any

from ..errors import DeviceError
from .source import kernel_arguments, source_of

_OPTIONS = (b"--std=c++17", b"--prec-div=false", b"--prec-sqrt=false", b"--device-as-default-execution-space")
_loading = Lock()


def nvrtc_release() -> int:
    return _call("nvrtcVersion")[0]


def architecture_for(capability: tuple[int, int]) -> str:
    """The card's own, such as ``sm_90``. A card that NVRTC does not know gets PTX, which its driver translates."""
    number = 10 * capability[0] + capability[1]
    (known,) = _call("nvrtcGetSupportedArchs")
    older = [other for other in known if other < number]
    return f"sm_{number}" if number in known or not older else f"compute_{max(older)}"


def compile_module(architecture: str, kernels: Collection[str] | None = None) -> bytes:
    """What the driver loads: some kernels, or all."""
    source = source_of(kernels or kernel_arguments()).encode()
    options = [f"--gpu-architecture={architecture}".encode(), *_OPTIONS]
    (program,) = _call("nvrtcCreateProgram", source, b"kernels.cu", 0, [], [])
    try:
        (status,) = _nvrtc().nvrtcCompileProgram(program, len(options), options)
        if status:
            log = _output(program, "ProgramLog").decode(errors="replace").strip("\0")
            cause = next((line.strip() for line in log.splitlines() if "error" in line), status.name)
            message = f"NVRTC could not compile the kernels for {architecture} ({cause})"
            raise DeviceError(message) from RuntimeError(log)
        return _output(program, "CUBIN" if architecture.startswith("sm_") else "PTX")
    finally:
        _call("nvrtcDestroyProgram", program)


def _output(program: Any, kind: str) -> bytes:
    (size,) = _call(f"nvrtcGet{kind}Size", program)
    content = bytearray(size)
    _call(f"nvrtcGet{kind}", program, content)
    return bytes(content)


def _call(function: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(_nvrtc(), function)(*arguments)
    if status:
        raise DeviceError(f"NVRTC failed ({status.name})")
    return results


def _nvrtc() -> Any:
    with _loading:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The first call loads the library, which two threads must not do at once.
    return nvrtc
