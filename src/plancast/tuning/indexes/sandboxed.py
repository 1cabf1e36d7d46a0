"""What --sandbox adds: its refusals, and a recommendation that is measured."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from plancast.errors import PlancastError
from plancast.postgres.activity import is_being_written, read_activity
from plancast.postgres.sandbox import SandboxLost
from plancast.sql.errors import QueryError
from plancast.tuning.general.advice import add_general_advice
from plancast.tuning.indexes.built import BuiltIndexes
from plancast.tuning.indexes.cases import Plans
from plancast.tuning.indexes.checker import Checker
from plancast.tuning.indexes.definition import Design
from plancast.tuning.indexes.estimator import Estimator
from plancast.tuning.indexes.experiments import Experiments
from plancast.tuning.indexes.forms import with_indexes
from plancast.tuning.indexes.found import Indexes
from plancast.tuning.indexes.results import advice_with_indexes, numbered, recommendation
from plancast.tuning.profiles import profiled
from plancast.tuning.proof import Prover

_REMEDY = "Give a disposable copy that nothing else uses, or leave --sandbox out for estimates."


def refuse_unless_disposable(dsn: str) -> None:
    activity = read_activity(dsn)
    if activity.is_standby:
        raise PlancastError(f"--sandbox cannot build indexes on a standby. {_REMEDY}")
    if not activity.owns_a_table:
        raise PlancastError(
            "--sandbox needs the role that owns the tables, since no other may build an index."
            " Connect as that role, or leave --sandbox out for estimates."
        )
    if is_being_written(dsn):
        raise PlancastError(f"--sandbox refuses a server that other clients write to. {_REMEDY}")


def measured(estimator: Estimator, start: Design, indexes: BuiltIndexes, prover: Prover) -> Indexes:
    """Advice that needs an index is put into its query's entry. Raises SandboxLost."""
    checker = Checker(indexes, prover, lambda: estimator.wider)
    if not (best := Experiments(estimator, checker, prover.left_ms).best(start)):
        raise SandboxLost("the time ran out before every query was checked; raise --budget")
    if not indexes.built and (reason := next(iter(indexes.failed.values()), None)):
        raise SandboxLost(f"no index could be built. Of the first, {reason}")
    design, plans = best
    found = recommendation(estimator, design, plans, "sandbox")
    found.notes += _notes(indexes, plans)
    indexes.show(design)
    cases = {each.number: each for each in plans}
    for helped in found.helped:
        case = cases[helped.number]
        run = case.fastest(plans[case]).candidate.run(case.values[0])
        if seen := profiled(indexes.sandbox, run, helped.after_ms, prover.left_ms() / 3):
            helped.plan = seen[0]
    for case, own in plans.items():
        with suppress(QueryError):
            case.entry.with_indexes = advice_with_indexes(case, own, indexes.built, prover.ties)
    later = filter(None, (case.entry.with_indexes for case in plans))
    with suppress(SandboxLost):
        add_general_advice(prover, with_indexes(estimator.offers.catalog, design), later)
    return found


def _notes(indexes: BuiltIndexes, plans: Plans) -> Iterator[str]:
    reasons = defaultdict(list)
    for definition, reason in indexes.failed.items():
        reasons[reason].append(definition.summary)
    for reason, (first, *others) in reasons.items():
        yield f"Left out: {first}{f' and {len(others):,} more' * bool(others)}, as {reason}."
    if slow := [c for c, own in plans.items() if any(e.state == "cut off" for e in own.values())]:
        yield (
            f"The indexes change a plan of {numbered(slow)} that was too slow to wait for, with"
            " them and without. It is not known which is faster."
        )
