"""The search for one target's fastest plan, led by forecasts of what each run would save."""

from dataclasses import dataclass
from itertools import islice

from plancast.advice.planner_settings import NO_JIT
from plancast.tuning.forecast import Forecast, Forecaster, QueryForecaster, Sketch, Turn
from plancast.tuning.rows import KeyedTree
from plancast.tuning.search import Proposals, TargetSearch
from plancast.tuning.trials import Planned, Trials

_STEP_MS = 4  # beside the run itself, for each of the query's relations
_TREATMENTS = 6  # about so many proposals follow each clear gain, before mere variations
_AT_A_TIME, _LOOKS_AHEAD_ABOVE_MS = 3, 50
_STANDS_OUT = 3  # times what an unseen plan promises: such a one runs with no look at others
_TREATED_AGAIN_AT = 0.85  # of the best time before it
_MOST_WAITING = 8
# While plans promise this much, a run is cut off as soon as it can be no clear gain.
_EARLY, _CLEAR_GAIN = 0.01, 0.9


@dataclass(eq=False)
class _Waiting:
    """A plan that has been explained, and not yet run."""

    planned: Planned
    tree: KeyedTree
    sketch: Sketch
    place: int
    promise: float = 0.0


class GuidedSearch(TargetSearch):
    """Until a plan has finished there is nothing to compare with, and it searches as any does."""

    def __init__(
        self,
        trials: Trials,
        proposals: Proposals,
        first_limit_ms: float,
        timeout_ms: float,
        forecaster: Forecaster,
    ) -> None:
        super().__init__(trials, proposals, first_limit_ms, timeout_ms)
        self._forecaster = QueryForecaster(forecaster, trials.rows)
        self._waiting: dict[str, _Waiting] = {}
        self._learned: set[str] = set()  # the signatures of plans that finished
        self._seen: object = None  # the best plan and the rows, as the sketches know them
        self._best: Sketch | None = None
        self._place = 1  # of the next proposal, since the last clear gain
        self._passed = 0  # turns in a row in which it found nothing worth a run

    def step(self, left_ms: float) -> None:
        trials, before = self.trials, self.trials.best_ms
        if trials.finished and not trials.is_new(trials.default, self.cutoff_ms):
            self._guided_step(left_ms)
        else:
            super().step(left_ms)
        if trials.best_ms < _TREATED_AGAIN_AT * before:
            if self._place > 2 * _TREATMENTS:  # The openings may have ended before this winner.
                self._openings = self._opening()
            self._place = 1
        if trials.finished:
            self._rank()
            self.promise = max(self._unseen() / (1 + self._passed), self._most_promised())

    def _guided_step(self, left_ms: float) -> None:
        """Look at more candidates, and run the best unless it promises less than was hoped."""
        trials, before = self.trials, self.trials.best_ms
        if self._without_jit(left_ms):
            return
        if not self._best:
            self._rank()
        self._look()
        if not self._waiting:
            self.exhausted = True
            return
        chosen = max(self._waiting.values(), key=lambda each: each.promise)
        if not trials.is_new(chosen.planned, self.cutoff_ms):  # A proof has run it meanwhile.
            return
        if chosen.promise < (self.promise or 0) / 2:
            self._passed += 1
            return
        forecast = self._forecast(chosen)
        cutoff_ms = _CLEAR_GAIN * before + 1 if chosen.promise > _EARLY else self.cutoff_ms
        trial = trials.run(chosen.planned, min(cutoff_ms, self.cutoff_ms, left_ms))
        self._forecaster.workload.learn(forecast, 1 - trials.best_ms / before)
        if not trial.finished:
            self._forecaster.learn(chosen.sketch, trial.ms, False)
        self._passed = 0
        self.fruitless = 0 if trials.best_ms < 0.97 * before else self.fruitless + 1

    def _without_jit(self, left_ms: float) -> bool:
        """Run a best plan that is compiled again without that, before a rewrite hides the gain."""
        trial, candidate, _ = self.trials.finished[0]
        if "jit" in trial.symptoms and not candidate.settings:
            for planned in self._new(iter([candidate.under(NO_JIT)])):
                self.trials.run(planned, min(self.cutoff_ms, left_ms))
                return True
        return False

    def _look(self) -> None:
        """Take the next proposal, and a few more while those are treatments and runs are long."""
        enough = _STANDS_OUT * self._unseen()
        looks_ahead = self._place <= _TREATMENTS and self.trials.best_ms > _LOOKS_AHEAD_ABOVE_MS
        for planned in islice(iter(self._next, None), _AT_A_TIME if looks_ahead else 1):
            self._add(planned, self._place)
            self._place += 1
            if self._most_promised() > enough:
                return

    def _add(self, planned: Planned, place: int) -> None:
        if planned.signature not in self._waiting:
            tree = self.trials.tree(planned)
            sketch = self._forecaster.sketch(planned.candidate, tree)
            self._waiting[planned.signature] = waiting = _Waiting(planned, tree, sketch, place)
            waiting.promise = self._promise(self._forecast(waiting))

    def _rank(self) -> None:
        """Learn from the plans that have finished, and judge those that wait afresh."""
        trials, sketch = self.trials, self._forecaster.sketch
        waiting = [w for w in self._waiting.values() if trials.is_new(w.planned, self.cutoff_ms)]
        for trial, candidate, tree in trials.finished:
            if trial.signature not in self._learned:
                self._learned.add(trial.signature)
                self._forecaster.learn(sketch(candidate, tree), trial.ms, True)
        if (seen := (trials.finished[0].trial.signature, len(trials.rows.seen))) != self._seen:
            self._seen, self._best = seen, sketch(*trials.finished[0][1:])
            for each in waiting:
                each.sketch = sketch(each.planned.candidate, each.tree)
        for each in waiting:
            each.promise = self._promise(self._forecast(each))
        waiting.sort(key=lambda each: -each.promise)
        self._waiting = {each.planned.signature: each for each in waiting[:_MOST_WAITING]}

    def _forecast(self, waiting: _Waiting) -> Forecast:
        assert self._best
        return self._forecaster.forecast(waiting.sketch, self._best, self._turn(waiting.place))

    def _unseen(self) -> float:
        return self._promise(self._forecaster.workload.forecast(self._turn(self._place)))

    def _turn(self, place: int) -> Turn:
        return Turn(max(self.trials.best_ms, 0.01), len(self.trials.by_signature), place)

    def _most_promised(self) -> float:
        return max((each.promise for each in self._waiting.values()), default=0.0)

    def _promise(self, forecast: Forecast) -> float:
        best_ms, step_ms = self.trials.best_ms, _STEP_MS * (1 + len(self.trials.query.relations))
        return forecast.saved * best_ms / ((1 - forecast.saved) * best_ms + step_ms)
