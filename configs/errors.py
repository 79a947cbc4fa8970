"""The errors that reach the user as one message."""

from collections.abc import Mapping
from typing import Any


class InputError(ValueError):
    """Bad input or settings. The message names the place and the cause; it is never retried."""


class SettingsError(InputError):
    """Settings that were read, and refused. `values` are those settings as they were given."""

    def __init__(self, message: str, values: Mapping[str, Any] = {}) -> None:
        super().__init__(message)
        self.values = values


class RunFailed(RuntimeError):
    """A stage of a run failed. The message ends with the command that resumes the run."""

    def __init__(self, message: str, run: str = "", bad_input: bool = False) -> None:
        super().__init__(message)
        self.run = run
        self.bad_input = bad_input


class StageFailed(RuntimeError):
    """Work stopped for a known cause other than its input, such as a worker that was killed."""
