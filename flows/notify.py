"""Telling someone that a run did not finish."""

import json
import shlex
import time
import urllib.request
from http.client import HTTPException
from pathlib import Path

from graphmill.storage.runs import Run
from graphmill.storage.store import Store

_WAITS = (0, 1, 4)
_TIMEOUT_SECONDS = 10


def resume_command(run: Run, store: Store, *, anywhere: bool = False) -> str:
    """The store is left out where it is this folder's default, unless needed `anywhere`."""
    words = ["graphmill", "resume", run.id]
    if anywhere or store.root.url != str(Path(".graphmill").absolute()):
        words += ["--store", store.root.url]
    return shlex.join(words)


def notify(run: Run, store: Store) -> str | None:
    """Post to the run's webhook, if it has one. Gives what went wrong, or None."""
    address = run.settings.get("notify", {}).get("webhook")
    if not address:
        return None
    stage, cause = run.stopped_at()
    cause = cause or "its process died"
    resume = resume_command(run, store, anywhere=True)
    where = f" in {stage}" if stage else ""
    # Chat services show `text`, and take <…> in it for a link or a mention.
    text = f"graphmill run {run.id} {run.state}{where}: {cause}\nResume with: {resume}"
    message = {
        "text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
        "run": run.id,
        "state": run.state,
        "stage": stage,
        "cause": cause,
        "resume": resume,
    }
    problem = None
    for wait in _WAITS:
        time.sleep(wait)
        try:
            request = urllib.request.Request(
                address, json.dumps(message).encode(), {"Content-Type": "application/json"}
            )
            urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
        except (OSError, ValueError, HTTPException) as error:
            problem = f"the webhook could not be told: {error}"
        else:
            return None
    return problem
