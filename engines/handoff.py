"""Counters through which a kernel's threads hand each other their work."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import cgutils, inlined, instruction, ir, types

_SPINS = 2000


@instruction
def _yield_core(_: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        shape = ir.FunctionType(ir.IntType(32), [])
        function = cgutils.get_or_insert_function(builder.module, shape, "sched_yield")
        return builder.call(function, [])

    return types.int32(), emit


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


@inlined
def barrier(arrivals: NDArray[np.int64], threads: int) -> None:
    """Wait until every thread has called this as often. `arrivals` starts at 0."""
    wait_for(arrivals, (count_up(arrivals) + threads - 1) // threads * threads)
