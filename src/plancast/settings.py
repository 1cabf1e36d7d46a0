"""Kedro's settings for this project."""

import os
import warnings

from plancast.runtime.collector import collect_rarely
from plancast.runtime.configuration import LayeredLoader, ValidatingContext
from plancast.runtime.hooks import LineageHooks, ResultHooks
from plancast.runtime.session import Session
from plancast.runtime.viz import SizeHooks, open_as_stages

# These are read when Kedro's telemetry plugin fires, and when MLflow and TensorFlow are imported.
os.environ["KEDRO_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # It logs the errors that it raises.
os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")  # A logged model would get any uv.lock.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

# Kedro's version is capped, so `--pipeline` and its own use of OmegaConf go on working.
warnings.filterwarnings("ignore", "Option '--pipeline' is deprecated")
warnings.filterwarnings("ignore", r"register_new_resolver\(\) is deprecated")
warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in a plot may be in any script.

collect_rarely()  # Workers and notebooks read this file too.
open_as_stages()

HOOKS = (ResultHooks(), LineageHooks(), SizeHooks())
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)
SESSION_CLASS = Session
CONTEXT_CLASS = ValidatingContext
CONFIG_LOADER_CLASS = LayeredLoader
CONFIG_LOADER_ARGS: dict[str, str] = {}
