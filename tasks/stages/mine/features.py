"""Per-vertex pattern counts as a model's features."""

from typing import Any

import pyarrow as pa

from graphmill.tasks.runtime.context import Context


def columns(counts: pa.Table, context: Context) -> dict[str, Any]:
    settings, found = context.settings.mine, {}
    for name in counts.column_names:
        if ":" in name:  # A labelled pattern.
            context.warn(f"{name} is no feature: its counts would give away test labels")
        else:
            feature = settings.feature_name(name) if name in settings.patterns else name
            found[feature] = counts[name].cast(pa.float64(), safe=False).to_numpy()
    return found
