"""Reading Prefect's blocks: secrets, and the notification blocks that carry alerts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.flows.launch import prefect_server
from graphmill.tasks.runtime.progress import Listener


def read_secret(name: str) -> str:
    with _loaded(f"secret/{name}") as block:
        return str(block.get())


def send(slug: str, subject: str, body: str) -> None:
    """Send through a block such as `slack-webhook/alerts`. A failure to deliver raises."""
    with _loaded(slug) as block:
        if not hasattr(block, "notify"):
            raise InputError(f"the block {slug} is no notification block")
        with block.raise_on_failure():
            block.notify(body, subject, _sync=True)


@contextmanager
def _loaded(slug: str) -> Iterator[Any]:
    """Outside a flow, this starts the embedded server for a moment if no other is named."""
    with prefect_server(Listener()):
        from prefect.blocks.core import Block

        try:
            block = Block.load(slug, _sync=True)  # type: ignore[call-arg]
        except ValueError:
            raise InputError(f"Prefect has no block {slug}; create it under Blocks") from None
        yield block
