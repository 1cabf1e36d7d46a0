"""The run-time experiment's predictions."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from plancast.models.interface import RUN_TIME, Questions
from plancast.plans.tree import read_plan
from plancast.runtime.console import step

if TYPE_CHECKING:
    import pandas as pd

    from plancast.models.repeats import Repeats
    from plancast.sql.catalog import Catalog


KEYS = ["query_id", "planner"]


def fit_baselines(timings: pd.DataFrame, statistics: Catalog, seed: int) -> pd.DataFrame:
    """Answer the held-out queries with scaled cost and boosted trees, from the same timings."""
    from plancast.models.run_time.baselines import boosted_trees, scaled_cost
    from plancast.models.run_time.timings import examples_of, features_of, timings_of

    with step("Fitting scaled cost and boosted trees"):
        known = [*examples_of(timings_of(timings[timings["split"] == "train"]), statistics)]
        plans = features_of(asked := _questions(timings), statistics)
        trees, cost = boosted_trees(known, plans, seed), scaled_cost(known, plans)
    return asked[KEYS].assign(trees=trees, cost=cost)


def predict(
    trained: Repeats, timings: pd.DataFrame, statistics: Catalog, seed: int
) -> pd.DataFrame:
    """Predict the held-out times with each seed's model, with the server's plan and without."""
    import pandas as pd

    from plancast.models.answers import answers

    asked = _questions(timings)
    questions = Questions(asked[["database", "sql", "plan"]], RUN_TIME, statistics, False)
    with step(f"Predicting the times of {asked['query_id'].nunique():,} queries"):
        return pd.concat(
            asked[KEYS].assign(seed=number).join(answers(model, questions))
            for number, model in enumerate(trained, seed)
        )


def _questions(timings: pd.DataFrame) -> pd.DataFrame:
    """Each held-out query twice: with the server's plan, and with none."""
    import pandas as pd

    held_out = timings[timings["split"] != "train"]
    server = held_out.assign(planner="server", plan=held_out["plan"].map(_without_its_run))
    return pd.concat([server, held_out.assign(planner="own", plan=None)], ignore_index=True)


def _without_its_run(plan: str) -> str:
    """True rows and times would give the answer away."""
    return json.dumps(read_plan(plan).to_dict())
