"""Where candidates come from."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from plancast.advice.grouping import Grouping, Joins, Masks
from plancast.advice.nesting import nest_joins
from plancast.advice.pinning import PINNED
from plancast.advice.recipes import (
    CACHED,
    EAGER_PARALLEL,
    NO_JIT,
    RECIPES,
    SERIAL,
    Planners,
    Settings,
    advice_from,
    off,
)
from plancast.advice.safety import Hazard, risks
from plancast.plans.tree import PlanNode
from plancast.prediction.predictor import Predictor
from plancast.queries.errors import QueryError
from plancast.search.candidates import candidates
from plancast.tuning.options import Options
from plancast.tuning.trees import Trees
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
                advised = [advice_from(recipe, trials.graph, plan) for recipe in RECIPES]
                return [Candidate(each.sql, each.settings) for each in advised]
        return []

    def variations(self, trials: Trials) -> Iterator[Candidate]:
        """Endless. Each draws on all that has been measured by then."""
        random = Random(f"{self.seed} {trials.key} {len(trials.by_signature)}")
        masks = Masks(trials.graph)
        trees = Trees(masks)
        can_pin = _can_pin(trials) and trees.can_change
        if can_pin and self.predictor:
            predicted = self.predictor.predict(trials.example.sql, k=CANDIDATES)
            for plan in filter(None, [predicted.plan, *(p for p, _ in predicted.alternatives)]):
                yield _following(trials, plan, NO_JIT)
        start = (trials.default.candidate, trials.grouping(trials.default.plan))
        known = -1
        while True:
            if can_pin and known < (known := len(trials.rows.by_mask)):
                yield from self._rederived(trials, start[1])
            for _ in range(_STEPS_BETWEEN_REDERIVING):
                # Mostly the best plan, and now and then a runner-up or the default.
                parents = [(Candidate(t.sql, t.settings), g) for t, g in trials.finished] + [start]
                rank = min(int(random.expovariate(0.5)), len(parents) - 1)
                (sql, settings), grouping = parents[rank]
                settings, joins = NO_JIT | settings, grouping.joins
                for _ in range(1 + int(random.expovariate(0.6))):
                    if can_pin and random.random() < 0.5:
                        joins = trees.changed(joins, random)
                    else:
                        settings = self.options.changed(settings, random)
                if joins is grouping.joins and (not can_pin or random.random() < 0.3):
                    yield Candidate(sql, settings)
                else:
                    yield _pinned(masks, joins, settings)

    def _rederived(self, trials: Trials, names: Grouping) -> Iterator[Candidate]:
        """The plans that the planner would choose if it knew the row counts seen so far."""
        observed = trials.rows.by_aliases(names)
        for costs in _REDERIVED_UNDER:
            try:
                path = self.planners.under(costs).search(trials.example, True, observed).cheapest
            except QueryError:
                return
            plan = candidates(path, 1)[0].plan()
            yield _following(trials, plan, NO_JIT | costs)
            if not costs.keys() & SERIAL:
                yield _following(trials, plan, NO_JIT | costs | EAGER_PARALLEL)


def _can_pin(trials: Trials) -> bool:
    return all(risk.hazard is not Hazard.VIEW for risk in risks(trials.graph))


def _following(trials: Trials, plan: PlanNode, settings: Settings) -> Candidate:
    grouping = Grouping(trials.graph, plan)
    return _pinned(grouping, grouping.joins, settings)


def _pinned(masks: Masks, joins: Joins, settings: Settings) -> Candidate:
    return Candidate(nest_joins(masks, joins, exact=False), PINNED | settings)
