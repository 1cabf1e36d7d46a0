"""Run one piece of advice so that its settings and its failures leave no trace on the session."""

from contextlib import suppress
from functools import lru_cache

from plancast.advice.matching import Match
from plancast.postgres.executions import FAILED, IDLE, Execution
from plancast.postgres.schema_check import SchemaCheck
from plancast.sql.names import quoted
from plancast.sql.quoting import sql_string

_SAVEPOINT = "plancast_advice"
# A lost connection, a conflict, a timeout, a shutdown or a lock is no fault of the advice.
_SERVERS_OWN = ("08", "40", "57", "55P03")
# Advice was proven on plans made for their values, and a driver may prepare it.
_CUSTOM_PLAN = {"plan_cache_mode": "force_custom_plan"}


class AdviceFailed(Exception):
    """The session is as it was before, and the statement can still be run as written."""


class Applier:
    def __init__(self, match: Match) -> None:
        entry = match.entry
        self._settings, self._note = entry.advice.settings if entry.advice else {}, entry.note
        self._check = entry.assumes and SchemaCheck(entry.assumes, entry.needs, match.until)

    async def apply(self, execution: Execution, sql: str) -> str | None:
        """Run the advised text, or else return the assumption that is broken."""
        check, settings = self._check, self._settings
        if not check:
            return self._note or "what it assumes is not stored"
        if execution.is_bound:
            settings = _CUSTOM_PLAN | settings
        opening = _opening(check, check.is_quiet, *settings.items())
        if "\0" in opening:  # The driver would cut it short, and so fail the transaction.
            raise AdviceFailed("it is damaged")
        # SET LOCAL needs a transaction.
        is_alone, has_begun = await execution.is_alone(), False
        begin = "BEGIN" if is_alone else f"SAVEPOINT {_SAVEPOINT}"
        try:
            rows, has_begun = await execution.aside(f"{begin};{opening}"), True
            while not (stamp := check.stamp_at(*rows[0][:2])):
                # The advice's settings are undone first, as they might slow the stamp's own plan.
                again = "ROLLBACK;BEGIN" if is_alone else f"ROLLBACK TO {_SAVEPOINT}"
                rows = await execution.aside(f"{again};{_opening(check, False, *settings.items())}")
            before = rows[0][2:]
            if not (problem := await check.problem(execution.aside, stamp)):
                await execution.run(sql)
            restore = "" if is_alone else _restoring(*zip(settings, before, strict=False))
            await execution.aside("COMMIT" if is_alone else f"{restore}RELEASE {_SAVEPOINT}")
        except BaseException as error:
            is_ours = _is_ours(error) and execution.can_run_again()
            if is_alone:
                undo = "ROLLBACK" * (execution.status() != IDLE)
            else:
                # The server's own error leaves the transaction failed, as it would without advice.
                is_due = is_ours if execution.status() == FAILED else has_begun or not is_ours
                undo = f"ROLLBACK TO {_SAVEPOINT};RELEASE {_SAVEPOINT}" * is_due
            if undo:
                with suppress(Exception):  # The first error says more.
                    await execution.aside(undo)
            if is_ours:  # Its message may quote a row.
                raise AdviceFailed(f"it failed with {type(_cause(error)).__name__}") from None
            raise
        return problem


def _is_ours(error: BaseException) -> bool:
    state = _state(_cause(error))
    return isinstance(error, Exception) and not state.startswith(_SERVERS_OWN)


def _cause(error: BaseException) -> BaseException:
    """Django wraps the driver's errors."""
    return error.__cause__ if error.__cause__ and _state(error.__cause__) else error


def _state(error: BaseException) -> str:
    return getattr(error, "pgcode", None) or getattr(error, "sqlstate", None) or ""


@lru_cache(maxsize=1024)
def _opening(check: SchemaCheck, is_quiet: bool, *settings: tuple[str, str]) -> str:
    """A select list is computed in order, and so reads the settings before it sets them."""
    pairs = [(sql_string(name), sql_string(value)) for name, value in settings]
    shown = "".join(f", current_setting({name})" for name, _ in pairs)
    changed = "".join(f", set_config({name}, {value}, true)" for name, value in pairs)
    return (
        f"{check.lock}SELECT {check.moment}, {'NULL' if is_quiet else check.stamp}{shown}{changed}"
    )


@lru_cache(maxsize=1024)
def _restoring(*settings: tuple[str, str]) -> str:
    return "".join(f"SET LOCAL {quoted(name)} = {sql_string(value)};" for name, value in settings)
