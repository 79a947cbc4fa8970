"""A run that fails on its settings is still recorded and still alerts, as far as they allow."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.configs.notify import NotifySettings
from graphmill.configs.parsing import validated
from graphmill.flows.notify import notify
from graphmill.storage.runs import SETTINGS_STAGE, Run, Runs
from graphmill.storage.store import Store, now


def record_refusal(
    flow: str, values: Mapping[str, Any], cause: str, flow_run: str | None = None
) -> list[str]:
    """`values` are the settings as they were given. Returns what went wrong with the alert."""
    settings = json.loads(json.dumps(values, default=str)) | {"notify": {}}
    with suppress(InputError):
        settings["notify"] = validated(NotifySettings, values.get("notify", {})).model_dump()
    run = Run(flow, settings, state="failed", ended=now(), flow_run=flow_run)
    run.stages[SETTINGS_STAGE] = {"state": "failed", "cause": cause}
    store = str(values.get("store") or ".graphmill")
    with suppress(InputError, OSError):
        # A slip at the terminal, where nobody is to be alerted, should not create a store.
        Runs(Store.open(store, create=bool(flow_run or values.get("notify")))).save(run)
    return notify(run, store)
