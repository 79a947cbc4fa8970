"""Prefect: flows, deployments and artifacts."""

import os

# Prefect reads these when it is imported. No call may leave the machine unasked.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}.items():
    os.environ.setdefault(_name, _value)
