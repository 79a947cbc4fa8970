"""Who hears of a failed run."""

from pydantic import field_validator

from graphmill.configs.base import Section, option


class NotifySettings(Section):
    webhook: str | None = option(
        None,
        "An http(s) address that gets a JSON message when a run fails or crashes. To keep it "
        "secret, write ${VARIABLE} or ${secret:BLOCK}.",
        flag="",
        hashed=False,
    )
    blocks: list[str] = option(
        [],
        "Prefect notification blocks that get the alert too, such as ms-teams-webhook/alerts.",
        flag="",
        hashed=False,
    )

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, address: str | None) -> str | None:
        if address and not address.startswith(("http://", "https://", "${")):
            raise ValueError("must start with http:// or https://")
        return address

    @field_validator("blocks")
    @classmethod
    def _are_slugs(cls, slugs: list[str]) -> list[str]:
        if any(slug.count("/") != 1 for slug in slugs):
            raise ValueError(
                "a block is named by its type and its name, as in slack-webhook/alerts"
            )
        return slugs
