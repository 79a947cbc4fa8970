"""Launch an emulated kernel: in this process, or under AddressSanitizer in another."""

import ctypes
import os
import re
import struct
import subprocess
import threading
from typing import Any

import numpy as np

from graphmill.engines.cuda.device import Argument, KernelFault
from graphmill.engines.cuda.emulator.build import Toolchain, symbol
from graphmill.engines.cuda.emulator.memory import EmulatedArray
from graphmill.engines.cuda.signature import Signatures

# The scheduler's state is global, and so is shared memory.
_LAUNCH_LOCK = threading.Lock()
_SANITIZER_OPTIONS = "detect_leaks=0:detect_stack_use_after_return=0:redzone=256:print_legend=0"


class EmulatedModule:
    def __init__(self, source: str, toolchain: Toolchain, reverse: bool) -> None:
        self._signatures = Signatures(source)
        self._path = toolchain.library(source, self._signatures)
        self._modes = reverse, toolchain.check == "races"
        self._host = toolchain.sanitized_host() if toolchain.check == "addresses" else None
        if self._host is None:
            # Loading registers the file's shared variables with the scheduler.
            with _LAUNCH_LOCK:
                self._library = ctypes.CDLL(str(self._path))
            self._run = ctypes.CDLL(str(toolchain.runtime())).emu_launch
            self._run.restype = ctypes.c_char_p

    def launch(
        self, name: str, grid: int, block: int, *args: Argument, shared_bytes: int = 0
    ) -> None:
        values = self._signatures.bind(name, grid, block, args, shared_bytes, EmulatedArray)
        if not grid:
            return
        shape = _words(grid, block, shared_bytes, *self._modes)
        run = self._launch_in_process if self._host is None else self._launch_sanitized
        if fault := run(symbol(name), shape, values):
            raise KernelFault(f"{name}: {fault}")

    def _launch_in_process(self, entry: str, shape: bytes, values: tuple[Any, ...]) -> str:
        with _LAUNCH_LOCK:
            fault = self._run(self._library[entry], shape, _words(*map(_word, values)))
        return re.sub(r"@([0-9a-f]+)", self._line_at, fault.decode()) if fault else ""

    def _line_at(self, offset: re.Match[str]) -> str:
        command = ["addr2line", "--inlines", "--exe", str(self._path), offset[1]]
        places = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        line = re.search(r"kernel\.cu:(\d+)", places)
        return f"line {line[1]}" if line else "an unknown line"

    def _launch_sanitized(self, entry: str, shape: bytes, values: tuple[Any, ...]) -> str:
        # Views of one allocation must still overlap in the other process.
        arrays = [value for value in values if isinstance(value, EmulatedArray)]
        buffers = {id(array.allocation): array.allocation for array in arrays}
        request = [shape, _words(len(buffers))]
        for buffer in buffers.values():
            request += [_words(len(buffer)), buffer.tobytes()]
        request.append(_words(len(values)))
        for value in values:
            if isinstance(value, EmulatedArray):
                number = 1 + list(buffers).index(id(value.allocation))
                request.append(_words(number, _word(value) - value.allocation.ctypes.data))
            else:
                request.append(_words(0, _word(value)))
        done = subprocess.run(
            [str(self._host), str(self._path), entry],
            input=b"".join(request),
            capture_output=True,
            env={**os.environ, "ASAN_OPTIONS": _SANITIZER_OPTIONS},
            check=False,
        )
        if done.returncode:
            report = done.stderr.decode(errors="replace").partition("Shadow bytes")[0].strip()
            return report or f"the sanitizer's process ended with status {done.returncode}"
        rest = np.frombuffer(done.stdout, np.uint8)
        for buffer in buffers.values():
            buffer[:], rest = np.split(rest, [len(buffer)])
        return ""


def _word(value: Any) -> int:
    if isinstance(value, EmulatedArray):
        return value.values.ctypes.data
    return 0 if value is None else int.from_bytes(value.tobytes(), "little")


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)
