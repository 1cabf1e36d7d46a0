"""Where candidates come from: recipes, rules, the planner, and moves from the best so far."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice, zip_longest
from random import Random

from plancast.advice.planner_settings import CACHED, EAGER_PARALLEL, NO_JIT, SERIAL, Settings, off
from plancast.advice.planners import Planners
from plancast.advice.recipes import RECIPES, QueryRecipes
from plancast.advice.safety import Hazard, risks
from plancast.planner.candidates import candidates
from plancast.planner.observed import Observed
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import PlanNode
from plancast.prediction.predictor import Predictor
from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.join_order import PINNED
from plancast.rewrites.layouts import Layouts
from plancast.rewrites.rewrite import Rule
from plancast.rewrites.rules import RULES
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.tuning.candidate import Candidate
from plancast.tuning.moves.layouts import LayoutMoves
from plancast.tuning.moves.rules import applicable, made_by, rewritten
from plancast.tuning.moves.settings import SettingMoves
from plancast.tuning.moves.treatments import ranked
from plancast.tuning.symptoms import Symptom
from plancast.tuning.trials import Trials
from plancast.vectorizers.graph import CANDIDATES

_REDERIVED_UNDER: tuple[Settings, ...] = (
    CACHED | SERIAL,
    off("nestloop", "mergejoin"),
    CACHED | SERIAL | off("hashjoin"),
    {},
)
_MOVES_BETWEEN_REDERIVING = 25
# Two in three moves start from the best plan, and as many change one thing: those win most often.
_GREED = 1.1
_WINS_AT = 0.85  # of the best time before it: such a plan is treated in its turn, at once
_PLACES_RANKED, _LONG_SHOTS = 4, 6
_EARLY = early_aggregation.__name__
_BY_A_RULE = 0.25  # of the proposals, where a rule applies
_FROM_A_LAYOUT = 0.08  # A layout alone has won, and so others near it are likelier to.
_BY_ANOTHER = 0.4  # A step that gains nothing may open the way for one that does.


class _Base:
    """A candidate with no layout yet, and the moves that start from it."""

    def __init__(self, candidate: Candidate, rules: Sequence[Rule]) -> None:
        self.candidate, self._facts = candidate, Facts(candidate.query)
        self._rules = applicable(candidate, rules)
        self._offers: dict[Rule, list[Candidate]] = {}
        self.layouts = Layouts(self._facts)
        self.moves = LayoutMoves(candidate, self.layouts)
        self.has_no_joining_view = all(r.hazard is not Hazard.VIEW for r in risks(candidate.query))

    @property
    def can_pin(self) -> bool:
        return self.has_no_joining_view and self.moves.can_change

    def by_a_rule(self, random: Random) -> Candidate | None:
        """What one of the rules that apply makes of it. The others are not asked: that is slow."""
        for rule in random.sample(self._rules, len(self._rules)):
            if rule not in self._offers:
                self._offers[rule] = [*made_by(rule, self.candidate, self._facts)]
            if offers := self._offers[rule]:
                return random.choice(offers)
        return None

    def following(self, plan: PlanNode, settings: Settings) -> Iterator[Candidate]:
        for layout in self.moves.following(JoinTree(self.candidate.query, plan).joins):
            yield self.moves.candidate(layout, settings)


def _inheriting(made: Candidate, parent: Candidate) -> Candidate:
    """A rewrite under its parent's settings, but for those that held the parent's layout."""
    kept = {n: v for n, v in parent.settings.items() if (n, v) not in PINNED.items()}
    return made.under(NO_JIT | kept | made.settings)


@dataclass
class Proposer:
    planners: Planners
    settings: SettingMoves
    predictor: Predictor | None
    seed: int
    rules: Sequence[Rule] = RULES

    def openings(self, trials: Trials) -> Iterator[Candidate]:
        """Treatments for the default's symptoms and for each new winner's; then the recipes."""
        written, default = trials.default.candidate, trials.default_trial
        symptoms = default.symptoms if default else trials.default.symptoms
        likely, others = self._treatments(trials, written, symptoms)
        to_beat = default.ms if default and default.finished else math.inf
        urgent, recipes = deque(likely), cache(lambda: self.recipes(trials))
        if Layouts(Facts(written.query)).aggregating:
            # Joins that fan out under an aggregate show no symptom but their rows.
            early = [c for c in recipes()[:1] if any(s.rule == _EARLY for s in c.steps)]
            for each in early:
                urgent.insert(0 if trials.finished and "subplan" not in symptoms else 1, each)

        def later() -> Iterator[Candidate]:
            yield from others[:2]
            yield from recipes()
            yield written.under(NO_JIT)
            yield from others[2:_LONG_SHOTS]

        rest = later()
        while True:
            if trials.best_ms < _WINS_AT * to_beat:
                (trial, winner, _), to_beat = trials.finished[0], trials.best_ms
                with suppress(QueryError):
                    urgent.extendleft(reversed(self._treatments(trials, winner, trial.symptoms)[0]))
            if not (candidate := urgent.popleft() if urgent else next(rest, None)):
                return
            yield candidate

    def _treatments(
        self, trials: Trials, patient: Candidate, symptoms: Sequence[Symptom]
    ) -> tuple[list[Candidate], list[Candidate]]:
        """The rewrites and settings that promise most for a candidate, and the other rewrites."""
        planned = trials.planned(patient)
        rewrites = self._rewrites(patient)
        settings = [
            patient.under(NO_JIT | patient.settings | each)
            for each in self.settings.treating(symptoms)
        ]
        likely, others = ranked(trials, planned, symptoms, rewrites, settings)
        if trials.finished:
            likely.append(patient.under(NO_JIT | patient.settings | EAGER_PARALLEL))
        if not trials.finished and (first := next((c for c in likely if c.steps), None)):
            # With no time to go by, one step may not be enough to finish.
            further, _ = ranked(trials, trials.planned(first), symptoms, self._rewrites(first), [])
            cures = self.settings.treating(set(symptoms) & {"nested loop"})
            likely[3:3] = [*further[:1], *(first.under(first.settings | each) for each in cures)]
        return likely, others

    def _rewrites(self, parent: Candidate) -> list[Candidate]:
        """Each rule's first offer, then each one's second, and so on.

        A plan with a layout has none: they would start from its base, and lose the layout's gain.
        """
        offers = [] if parent.base else rewritten(parent, Facts(parent.query), self.rules)
        rounds = islice(zip_longest(*offers), _PLACES_RANKED)
        return [_inheriting(made, parent) for each in rounds for made in each if made]

    def recipes(self, trials: Trials) -> list[Candidate]:
        """A candidate for each recipe, or none if the query cannot be given a join order."""
        base = _Base(written := trials.default.candidate, self.rules)
        with suppress(QueryError):
            if base.has_no_joining_view:
                plan = self.planners.order(trials.example(written))
                layouts = map(QueryRecipes(base.layouts, plan).layout, RECIPES)
                return [
                    base.moves.candidate(layout, each.settings)
                    if layout
                    else written.under(each.settings)
                    for each, layout in zip(RECIPES, layouts, strict=True)
                ]
        return []

    def variations(self, trials: Trials) -> Iterator[Candidate]:
        """Candidates without end, each of which draws on all that has been measured by then."""
        random = Random(f"{self.seed} {trials.key} {len(trials.by_signature)}")
        bases: dict[object, _Base] = {}

        def base_of(candidate: Candidate) -> _Base:
            own = candidate.base or candidate
            if own.query not in bases:
                bases[own.query] = _Base(own, self.rules)
            return bases[own.query]

        start = (trials.default.candidate, trials.tree(trials.default))
        if (written := base_of(start[0])).can_pin and self.predictor:
            predicted = self.predictor.predict(trials.example_sql(start[0]), k=CANDIDATES)
            for plan in filter(None, [predicted.plan, *(p for p, _ in predicted.alternatives)]):
                yield from written.following(plan, NO_JIT)
        known: dict[_Base, int] = {}
        while True:
            for base in dict.fromkeys(
                [written, *(base_of(m.candidate) for m in trials.finished[:1])]
            ):
                observed = trials.rows.by_aliases(base.candidate.query)
                if base.can_pin and known.get(base, -1) < len(observed):
                    known[base] = len(observed)
                    yield from self._rederived(trials, base, observed)
            for _ in range(_MOVES_BETWEEN_REDERIVING):
                # Mostly the best plan, and now and then a runner-up or the default.
                parents = [(each.candidate, each.tree) for each in trials.finished] + [start]
                parent, tree = parents[min(int(random.expovariate(_GREED)), len(parents) - 1)]
                base = base_of(parent)
                chance = _FROM_A_LAYOUT if parent.base and base is written else _BY_A_RULE
                while random.random() < chance and (made := base.by_a_rule(random)):
                    base = base_of(made)
                    yield (parent := _inheriting(made, parent))
                    chance = _BY_ANOTHER
                yield self._moved(parent, tree, base, random)

    def _moved(self, parent: Candidate, tree: JoinTree, base: _Base, random: Random) -> Candidate:
        """A candidate after one or more changes to its settings and its plan's layout."""
        settings = NO_JIT | parent.settings
        layout = before = base.moves.of(tree)
        for _ in range(1 + int(random.expovariate(_GREED))):
            if base.can_pin and random.random() < 0.5:
                layout = base.moves.changed(layout, random)
            else:
                settings = self.settings.changed(settings, random)
        if layout is before and (not base.can_pin or random.random() < 0.3):
            return parent.under(settings)
        return base.moves.candidate(layout, settings)

    def _rederived(self, trials: Trials, base: _Base, observed: Observed) -> Iterator[Candidate]:
        """The plans that the planner would choose if it knew the row counts seen so far."""
        with suppress(QueryError):
            example = trials.example(base.candidate)
            for costs in _REDERIVED_UNDER:
                path = self.planners.under(costs).search(example, True, observed).cheapest
                plan = candidates(path, 1)[0].plan()
                yield from base.following(plan, NO_JIT | costs)
                if not costs.keys() & SERIAL:
                    yield from base.following(plan, NO_JIT | costs | EAGER_PARALLEL)
