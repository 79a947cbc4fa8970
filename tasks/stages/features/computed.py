"""The columns of a vertex that are not the user's: where they come from, and their final names."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.tasks.data.features.structural import offered_columns
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.features.catalogue import Base, unused_name

Computed = Iterator[tuple[Base, NDArray[Any]]]


def offered(context: Context) -> Computed:
    for stage, offer in context.plan.table_offers.items():
        if reason := context.skipped.get(stage):
            context.warn(f"the features lack those from {stage}: {reason}")
            continue
        for name, values in offered_columns(context, stage, offer):
            yield Base(name, stage, offer.describe(name)), values


def finished(
    graph: StoredGraph, columns: Computed, earlier: Iterable[Base], first_vertex: int = 0
) -> Computed:
    """The columns as float32, under names that no earlier one has."""
    taken = {base.name for base in earlier}
    for base, values in columns:
        taken.add(name := unused_name(base.name, taken))
        with np.errstate(over="ignore"):
            rounded = np.asarray(values, np.float32)
        for row in np.flatnonzero(np.isinf(rounded))[:1]:
            advice = "scale the weights down, or leave them out with --weight none"
            raise InputError(
                f"vertex {graph.vertex_name(first_vertex + row)}: its {name} is too large for a "
                "32-bit float" + (f"; {advice}" if base.kind == "edges" else "")
            )
        yield replace(base, name=name), rounded
