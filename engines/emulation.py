"""Whether CUDA kernels go to the CPU emulator. Every run imports this, so it avoids NumPy."""

import os

from graphmill.engines.errors import Refusal


def emulated() -> bool:
    choice = os.environ.get("GRAPHMILL_CUDA", "")
    if choice not in ("", "emulator"):
        raise Refusal(f"GRAPHMILL_CUDA is {choice!r}: set it to 'emulator', or leave it unset")
    return bool(choice)
