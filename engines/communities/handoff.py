"""Counters through which a kernel's threads hand each other their work."""

from typing import Any

import numpy as np
from numba.core import types
from numpy.typing import NDArray

from graphmill.engines.jit import inlined, instruction

_SPINS = 2000
_yield_core: Any = types.ExternalFunction("sched_yield", types.int32())


def _first(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, args[0]).data


@instruction
def count_up(_: Any, counter: Any) -> Any:
    """Add 1 and return the sum. Whoever reads that sum also sees this thread's earlier writes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one, address = (
            context.get_constant(types.int64, 1),
            _first(context, builder, signature, args),
        )
        return builder.add(builder.atomic_rmw("add", address, one, "acq_rel"), one)

    return types.int64(counter), emit


@instruction
def _read(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_first(context, builder, signature, args), "acquire", 8)

    return types.int64(counter), emit


@inlined
def wait_for(counter: NDArray[np.int64], value: int) -> None:
    """With more threads than cores, the one that is awaited may need this core."""
    spins = 0
    while _read(counter) < value:
        spins += 1
        if spins > _SPINS:
            _yield_core()
