"""An option that takes a length of time."""

from contextlib import suppress
from typing import Any

import click


class Duration(click.ParamType):
    """Seconds. The unit is required, since `500` could mean milliseconds."""

    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        from pydantic import TypeAdapter, ValidationError

        from plancast.tuning.settings import Seconds

        with suppress(ValidationError):
            if value.strip()[-1:].isalpha():
                return float(TypeAdapter(Seconds).validate_python(value))
        raise click.BadParameter("write a time above 0 with its unit, as in 500ms, 30s or 5m.")
