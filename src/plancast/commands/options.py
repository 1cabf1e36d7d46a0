"""The options that several commands take."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

_LIBPQ = "libpq's variables and .pgpass fill in the rest."

dsn_option = click.option("--dsn", metavar="DSN", help=f"The database. {_LIBPQ}")
dsns_option = click.option(
    "--dsn",
    "dsns",
    multiple=True,
    metavar="DSN",
    help=f"The database. {_LIBPQ} Repeat it to share the work among copies or replicas.",
)
queries_option = click.option(
    "--queries",
    multiple=True,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
    help="A .sql file, a server's log, an export of pg_stat_statements, a folder of those, or - "
    "for standard input. It may be repeated. Without it, the costliest statements are taken "
    "from the server's pg_stat_statements.",
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="Of --queries, as in cp1252.  [default: utf-8]"
)
params_option = click.option(
    "--params", default="", metavar="NAME=VALUE,...", help="As for `kedro run`."
)
proof_params_option = click.option(
    "--params", default="", metavar="NAME=VALUE,...", help="Those of tune.proof."
)
timeout_option = click.option(
    "--timeout", metavar="TIME", help="For any one statement.  [default: 60s]"
)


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
