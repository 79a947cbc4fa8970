"""The one error that engines raise on purpose."""


class Refusal(ValueError):
    """The request cannot be met as given. The message names the cause, in the user's terms."""
