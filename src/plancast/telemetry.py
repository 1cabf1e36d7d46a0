"""Turns MLflow's telemetry off wherever plancast is installed.

`mlflow ui` runs none of plancast's code and reads no file of the project, but it does load
plugins, before it sends anything. pyproject.toml registers this one.
"""

import os


class MlflowOptOut:
    """A run context provider that tags no run."""

    def __init__(self) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

    def in_context(self) -> bool:
        return False
