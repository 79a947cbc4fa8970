"""Who hears of a failed run."""

from pydantic import field_validator

from graphmill.configs.base import Section, option


class NotifySettings(Section):
    webhook: str | None = option(
        None,
        "An http(s) address that gets a JSON message when a run fails or crashes.",
        flag="",
        hashed=False,
    )

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, address: str | None) -> str | None:
        if address and not address.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return address
