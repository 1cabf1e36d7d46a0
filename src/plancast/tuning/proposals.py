"""Where candidates come from."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from plancast.advice.pinning import PINNED
from plancast.advice.recipes import (
    CACHED,
    EAGER_PARALLEL,
    NO_JIT,
    RECIPES,
    SERIAL,
    Planners,
    Settings,
    Steering,
    off,
)
from plancast.advice.safety import Hazard, risks
from plancast.plans.tree import PlanNode
from plancast.prediction.predictor import Predictor
from plancast.queries.errors import QueryError
from plancast.search.candidates import candidates
from plancast.search.observed import Observed
from plancast.tuning.layouts import Layouts
from plancast.tuning.options import Options
from plancast.tuning.trials import Candidate, Trials
from plancast.vectorizers.graph import CANDIDATES

_REDERIVED_UNDER: tuple[Settings, ...] = (
    CACHED | SERIAL,
    off("nestloop", "mergejoin"),
    CACHED | SERIAL | off("hashjoin"),
    {},
)
_STEPS_BETWEEN_REDERIVING = 40


class Proposer:
    def __init__(
        self, planners: Planners, options: Options, predictor: Predictor | None, seed: int
    ) -> None:
        self.planners, self.options, self.predictor, self.seed = planners, options, predictor, seed

    def openings(self, trials: Trials) -> Iterator[Candidate]:
        """Those that are run whatever they promise."""
        yield from self.recipes(trials)
        yield Candidate(trials.default.candidate.sql, NO_JIT)

    def recipes(self, trials: Trials) -> list[Candidate]:
        """One for each, or none if the query cannot be given a join order."""
        with suppress(QueryError):
            if _can_pin(trials):
                plan = self.planners.choice(trials.example).candidates[0].plan()
                advised = map(Steering(trials.graph, plan).advice, RECIPES)
                return [Candidate(each.sql, each.settings) for each in advised]
        return []

    def variations(self, trials: Trials) -> Iterator[Candidate]:
        """Endless. Each draws on all that has been measured by then."""
        random = Random(f"{self.seed} {trials.key} {len(trials.by_signature)}")
        layouts = Layouts(trials.graph)
        can_pin = _can_pin(trials) and layouts.can_change
        if can_pin and self.predictor:
            predicted = self.predictor.predict(trials.example.sql, k=CANDIDATES)
            for plan in filter(None, [predicted.plan, *(p for p, _ in predicted.alternatives)]):
                yield from _following(layouts, plan, NO_JIT)
        start = (trials.default.candidate, trials.grouping(trials.default.plan))
        known = -1
        while True:
            if can_pin and known < (known := len(observed := trials.rows.by_aliases(start[1]))):
                yield from self._rederived(trials, layouts, observed)
            for _ in range(_STEPS_BETWEEN_REDERIVING):
                # Mostly the best plan, and now and then a runner-up or the default.
                parents = [(Candidate(t.sql, t.settings), g) for t, g in trials.finished] + [start]
                rank = min(int(random.expovariate(0.5)), len(parents) - 1)
                (sql, settings), grouping = parents[rank]
                settings = NO_JIT | settings
                layout = before = layouts.of(grouping)
                for _ in range(1 + int(random.expovariate(0.6))):
                    if can_pin and random.random() < 0.5:
                        layout = layouts.changed(layout, random)
                    else:
                        settings = self.options.changed(settings, random)
                if layout is before and (not can_pin or random.random() < 0.3):
                    yield Candidate(sql, settings)
                else:
                    yield Candidate(layouts.text(layout), PINNED | settings)

    def _rederived(
        self, trials: Trials, layouts: Layouts, observed: Observed
    ) -> Iterator[Candidate]:
        """The plans that the planner would choose if it knew the row counts seen so far."""
        for costs in _REDERIVED_UNDER:
            try:
                path = self.planners.under(costs).search(trials.example, True, observed).cheapest
            except QueryError:
                return
            plan = candidates(path, 1)[0].plan()
            yield from _following(layouts, plan, NO_JIT | costs)
            if not costs.keys() & SERIAL:
                yield from _following(layouts, plan, NO_JIT | costs | EAGER_PARALLEL)


def _can_pin(trials: Trials) -> bool:
    return all(risk.hazard is not Hazard.VIEW for risk in risks(trials.graph))


def _following(layouts: Layouts, plan: PlanNode, settings: Settings) -> Iterator[Candidate]:
    for layout in layouts.following(plan):
        yield Candidate(layouts.text(layout), PINNED | settings)
