"""What long queries cost a standby, by its own settings."""

from plancast.postgres.connection import read_only

_SETTINGS = """
SELECT pg_is_in_recovery(), current_setting('hot_standby_feedback')::boolean,
       (SELECT setting::int FROM pg_settings WHERE name = 'max_standby_streaming_delay')
"""


def standby_cost(dsn: str, timeout_seconds: float) -> str | None:
    """A warning, to follow the server's name, about queries so long. None if it is no standby."""
    with read_only(dsn) as connection, connection.cursor() as cursor:
        cursor.execute(_SETTINGS)
        [(is_standby, has_feedback, delay_ms)] = cursor.fetchall()
    if not is_standby:
        return None
    lag = f"up to {delay_ms / 1000:g} s" if delay_ms >= 0 else "as long as it runs"
    replay = (
        "is cancelled at once"
        if not delay_ms
        else f"pauses replay for {lag}, and other readers then see old rows"
    )
    cost = (
        "holds back VACUUM on the primary (hot_standby_feedback). One that meets the primary's DDL"
        if has_feedback
        else "that meets the primary's VACUUM or DDL"
    )
    return (
        f"is a standby. A query, which may run for {timeout_seconds:g} s (--timeout), {cost}"
        f" {replay} (max_standby_streaming_delay)."
    )
