"""From lessons to a fine-tuned model, with its result on lessons that it never saw."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING

from plancast.advice.recipes import RECIPES, Planners, Steering
from plancast.models.graph.model import GraphModel
from plancast.models.graph.speed import Situation, SpeedModel
from plancast.queries.build import build_graph
from plancast.queries.catalog import Catalog
from plancast.tuning.outcomes import Lesson

if TYPE_CHECKING:
    from plancast.models.graph.speed_training import Timed

FEWEST_LESSONS = 20
_HELD_OUT = 0.15  # to stop the training, and as many again to test


def learn(
    base: GraphModel, catalog: Catalog, lessons: list[Lesson], seed: int
) -> tuple[SpeedModel, dict[str, float]]:
    from plancast.models.graph.speed_training import Timed, fine_tune

    planners = Planners(catalog)
    timed = []
    for each in lessons:
        choice = planners.choice(graph := build_graph(each.sql, catalog))
        situation = Situation(choice, Steering(graph, choice.candidates[0].plan()).merges)
        timed.append(Timed(situation, each.default_ms, each.ms, each.finished))
    Random(seed).shuffle(timed)
    count = round(_HELD_OUT * len(timed))
    test, validation, training = timed[:count], timed[count : 2 * count], timed[2 * count :]
    model = fine_tune(base, training, validation, seed)
    picks = model.picks([each.situation for each in test])
    fixed = max(range(len(RECIPES)), key=lambda i: _speedup(training, [i] * len(training)))
    return model, {
        "lessons": len(timed),
        "held_out_lessons": count,
        "held_out_advised": sum(pick.is_sure for pick in picks),
        "held_out_speedup": _speedup(test, [p.recipe if p.is_sure else None for p in picks]),
        # The baseline: for every query, the one recipe that did best in training.
        "fixed_recipe": fixed,
        "fixed_recipe_speedup": _speedup(test, [fixed] * count),
    }


def _speedup(timed: Sequence["Timed"], recipes: Sequence[int | None]) -> float:
    """A run that was cut off counts with the time that it had taken by then."""
    pairs = zip(timed, recipes, strict=True)
    after = sum((i is not None and each.ms[i]) or each.default_ms for each, i in pairs)
    return sum(each.default_ms for each in timed) / after
