"""Compile kernels with NVIDIA's own compiler, which needs neither a GPU nor a driver."""

import re
from dataclasses import dataclass
from typing import Any

from graphmill.engines.cuda.device import CompileError
from graphmill.engines.cuda.gpu import OPTIONS

ARCHITECTURES = ("sm_80", "sm_90")


@dataclass(frozen=True)
class Resources:
    """What one kernel takes: registers, stack and spills a thread, shared memory a block."""

    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int


def resources(source: str, architecture: str) -> dict[str, Resources]:
    """Compile to machine code, and report on each kernel. Needs cuda-bindings and NVRTC."""
    log = _compile(source, architecture)
    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {
        name: Resources(
            registers=_total(r"Used (\d+) registers", report),
            spill_bytes=_total(r"(\d+) bytes spill stores", report),
            stack_bytes=_total(r"(\d+) bytes stack frame", report),
            shared_bytes=_total(r"(\d+) bytes smem", report),
        )
        for name, report in zip(parts[::2], parts[1::2], strict=True)
    }


def _total(pattern: str, report: str) -> int:
    return sum(map(int, re.findall(pattern, report)))


def _compile(source: str, architecture: str) -> str:
    from cuda.bindings import nvrtc

    # CuPy adds -ftz. A build that came from the driver's cache would have no report.
    flags = [*OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
    if tuple(_checked(nvrtc.nvrtcVersion())) >= (12, 9):
        flags.append("--no-cache")
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        (size,) = _checked(nvrtc.nvrtcGetProgramLogSize(program))
        buffer = bytearray(size)
        _checked(nvrtc.nvrtcGetProgramLog(program, buffer))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    log = buffer.rstrip(b"\0").decode(errors="replace")
    if status:
        raise CompileError(f"NVRTC for {architecture}: {status.name}\n{log}")
    return log


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    if result[0]:
        raise CompileError(f"NVRTC: {result[0].name}")
    return result[1:]
