"""Telling someone that a run did not finish. It imports Prefect only to read a block."""

import html
import json
import shlex
import time
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from http.client import InvalidURL
from pathlib import Path
from typing import Any

from graphmill.configs.errors import InputError, StageFailed
from graphmill.storage.runs import Run
from graphmill.storage.secrets import revealed

_WAITS = (0, 1, 4)
_TIMEOUT_SECONDS = 10


def resume_command(run: Run, store: str, *, anywhere: bool = False) -> str:
    """The store is left out where it is this folder's default, unless needed `anywhere`."""
    words = ["graphmill", "resume", run.id]
    if anywhere or store != str(Path(".graphmill").absolute()):
        words += ["--store", store]
    return shlex.join(words)


def notify(run: Run, store: str) -> list[str]:
    """Send the alert to the run's webhook and blocks, and return what went wrong."""
    stage, cause = run.stopped_at()
    cause = cause or "its process died"
    resume = resume_command(run, store, anywhere=True)
    subject = f"graphmill run {run.id} {run.state}" + (f" in {stage}" if stage else "")
    text = f"{subject}: {cause}\nResume with: {resume}"
    message = {
        "text": text,
        "run": run.id,
        "state": run.state,
        "stage": stage,
        "cause": cause,
        "resume": resume,
    }
    return [
        f"the alert did not reach {name}: {problem}"
        for name, send in _channels(run.settings.get("notify", {}), subject, message)
        if (problem := _tried(send))
    ]


def _channels(
    settings: dict[str, Any], subject: str, message: dict[str, Any]
) -> Iterator[tuple[str, Callable[[], None]]]:
    if address := settings.get("webhook"):
        # Chat services take <…> in `text` for a link or a mention. A block escapes for its own.
        escaped = message | {"text": html.escape(message["text"], quote=False)}
        yield "the webhook", partial(_post, address, escaped)
    for slug in settings.get("blocks", ()):
        from graphmill.flows import blocks

        yield f"the block {slug}", partial(blocks.send, slug, subject, message["text"])


def _tried(send: Callable[[], None]) -> str | None:
    """Try a few times, and return the last problem, if every try had one."""
    for wait in _WAITS:
        time.sleep(wait)
        try:
            send()
        except InputError as error:
            return str(error)
        except Exception as error:
            # A block's error may quote its secret address, and so only its type is given.
            is_masked = isinstance(error, OSError | StageFailed)
            problem = str(error) if is_masked else type(error).__name__
        else:
            return None
    return problem


def _post(address: str, message: dict[str, Any]) -> None:
    with revealed(address) as url:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{address} must be an address that starts with http:// or https://")
        headers = {"Content-Type": "application/json"}
        try:
            request = urllib.request.Request(url, json.dumps(message).encode(), headers)
            urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
        except (InvalidURL, ValueError):
            # These quote a piece of the address, which masking the whole would miss.
            raise InputError(
                "its address is no valid URL; look for a space, an accent or a bad port"
            ) from None
