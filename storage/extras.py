"""Libraries that only some inputs need."""

import importlib
from typing import Any

from graphmill.configs.errors import InputError


def import_extra(module: str, extra: str, name: str, what: str) -> Any:
    """The module, or a refusal that says how to install it. `name` is the input, and is `what`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{name}: is {what}, which needs the extra '{extra}': "
            f"pip install 'graphmill[{extra}]' ({error})"
        ) from None
