"""From the recipes' times to a fine-tuned model, with its result on queries that it never saw."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING

from plancast.advice.recipes import RECIPES, Planners, QueryRecipes
from plancast.models.graph.model import GraphModel
from plancast.models.graph.speed import Situation, SpeedModel
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.tuning.outcomes import RecipeTimes

if TYPE_CHECKING:
    from plancast.models.graph.speed_training import Timed

FEWEST_QUERIES = 20
_HELD_OUT = 0.15  # to stop the training, and as many again to test


def learn(
    base: GraphModel, catalog: Catalog, times: list[RecipeTimes], seed: int
) -> tuple[SpeedModel, dict[str, float]]:
    from plancast.models.graph.speed_training import Timed, fine_tune

    planners = Planners(catalog)
    timed = []
    for each in times:
        choice = planners.choice(query := bind(each.sql, catalog))
        situation = Situation(choice, QueryRecipes(query, choice.candidates[0].plan()).merges)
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
