"""Timings dealt into folds and batches.

Each of the model's members never sees one fold of the templates. So every timing both teaches,
and tells what error to expect on a new query.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from plancast.models.run_time.timings import Example

_PLANS_TOGETHER = 8  # of one query in a batch
# The given queries are repeated up to this share. More repeats would have them learned by heart.
_GIVEN_SHARE, _MOST_REPEATS = 0.3, 2
_SHORTEST_MS = 0.01


class Targets(NamedTuple):
    logs: Any  # [plan], of its time
    finished: Any  # [plan]
    taught: Any  # [member, plan], its weight; 0 for the member that must not see it
    held_out: Any  # [member, plan], the opposite
    rivals: Any  # [plan], another plan of its query that finished, or else itself
    surprises: Any  # [node, 2]
    counted: Any  # [node], 1 where those are known


class _Run(NamedTuple):
    """Plans of one query, which lie together so that they can be compared."""

    examples: list[Example]
    fold: int
    weight: float


class Dealer:
    def __init__(self, examples: Sequence[Example], folds: int, rng: np.random.Generator) -> None:
        self._folds, self._rng = folds, rng
        groups: dict[tuple[str, bool], list[Example]] = defaultdict(list)
        for i in rng.permutation(len(examples)):
            groups[examples[i].timing.template, examples[i].plan.modelled].append(examples[i])
        generated = {name: group[0].timing.generated for (name, _), group in groups.items()}
        fold = {
            name: i % folds for i, name in enumerate(sorted(generated, key=generated.__getitem__))
        }
        # A query with many plans teaches more than one with a single plan, but not that much.
        self._runs = [
            _Run(group[start : start + _PLANS_TOGETHER], fold[name], 1 / math.sqrt(len(group)))
            for (name, _), group in groups.items()
            for start in range(0, len(group), _PLANS_TOGETHER)
        ]
        counts = Counter(each.timing.generated for each in examples)
        wanted = _GIVEN_SHARE / (1 - _GIVEN_SHARE) * counts[True] / max(counts[False], 1)
        self._repeats = min(max(round(wanted), 1), _MOST_REPEATS)

    def batches(self, size: int, to_train: bool) -> Iterator[tuple[list[Example], Targets]]:
        given = [run for run in self._runs if not run.examples[0].timing.generated]
        runs = self._runs + given * (self._repeats - 1 if to_train else 0)
        part: list[_Run] = []
        for left, i in enumerate(self._rng.permutation(len(runs)), 1 - len(runs)):
            part.append(runs[i])
            if sum(len(run.examples) for run in part) >= size or not left:
                yield self._batch(part)
                part = []

    def _batch(self, runs: list[_Run]) -> tuple[list[Example], Targets]:
        examples: list[Example] = []
        rivals: list[int] = []
        for run in runs:
            finished = [at for at, e in enumerate(run.examples, len(examples)) if e.timing.finished]
            for at in range(len(examples), len(examples) + len(run.examples)):
                others = [each for each in finished if each != at]
                rivals.append(self._rng.choice(others) if others else at)
            examples += run.examples
        folds, weights = np.transpose([run[1:] for run in runs for _ in run.examples])
        unseen = np.arange(self._folds)[:, None] == folds
        surprises = np.concatenate([each.plan.surprises for each in examples])
        return examples, Targets(
            np.log([max(each.timing.ms, _SHORTEST_MS) for each in examples], dtype=np.float32),
            np.array([each.timing.finished for each in examples], np.float32),
            (~unseen * weights).astype(np.float32),
            (unseen * weights).astype(np.float32),
            np.array(rivals, np.int32),
            np.nan_to_num(surprises),
            np.isfinite(surprises[:, 0]).astype(np.float32),
        )
