"""The run-time model beside its rivals, by the nodes of `kedro run --pipeline=run_time`.

The timings stay in work/, and a second run learns from them again. Remove them to measure anew.
"""

from contextlib import ExitStack

import msgspec
import pandas as pd
from databases import load_database
from harness import Setup, print_header, print_row

from plancast.evaluation.examples import with_keys
from plancast.evaluation.run_time import PLANNERS
from plancast.models.interface import RUN_TIME
from plancast.pipelines.modeling.nodes import train
from plancast.pipelines.modeling.run_time import fit_baselines, predict
from plancast.pipelines.reporting.run_time import draw, score
from plancast.postgres.cluster import private_cluster
from plancast.postgres.statistics import read_catalog
from plancast.runtime.console import step
from plancast.runtime.launch import source_parameters
from plancast.sql.catalog import Catalog
from plancast.tuning.measuring import measure_for_study, measure_queries
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings
from plancast.workloads.readers.workload import read_workload

MODEL = "tree_conv"
PREDICTORS = {"": "the blend", "network_": "network", "trees_": "trees", "cost_": "scaled cost"}
SECONDS = {"lahman": 300, "sede": 45}
UNSEEN_SECONDS = 45  # to time Lahman's unseen.sql, which is only ever tested on
DEMO = GeneratorSettings(
    count=3000, min_tables=1, max_tables=8, size_decay=0.7, advanced_share=0.2, join_on_share=0.5
)


def measured(setup: Setup, name: str) -> tuple[Catalog, pd.DataFrame]:
    folder = setup.data(name)
    with ExitStack() as stack, step(f"Timing {name} (seconds)") as progress:
        dsn = setup.dsn or load_database(stack.enter_context(private_cluster()), folder)
        catalog = read_catalog(dsn)
        (database,) = catalog.databases
        seconds = SECONDS[name] / setup.shrink
        if name == "sede":
            queries = read_workload(folder / "queries.sql", database)[0]
            return catalog, measure_for_study(dsn, catalog, queries, seconds, 0, progress).timings
        queries = generate_queries(catalog, DEMO, 0)
        timings = measure_for_study(dsn, catalog, queries, seconds, 0, progress).timings
        unseen = read_workload(folder / "unseen.sql", database)[0]
        seconds = UNSEEN_SECONDS / setup.shrink
        more = measure_queries(dsn, catalog, unseen, seconds, 0, progress, most_generated=0).timings
        more = with_keys(more, catalog).assign(split="unseen")[timings.columns]
        return catalog, pd.concat([timings, more], ignore_index=True)


def measure(setup: Setup, name: str) -> None:
    kept = setup.work.parent / f"{name}.timings-{setup.shrink}.parquet"
    if not kept.exists():
        catalog, timings = measured(setup, name)
        kept.with_suffix(".json").write_bytes(msgspec.json.encode(catalog))
        timings.to_parquet(kept)
    catalog = msgspec.json.decode(kept.with_suffix(".json").read_bytes(), type=Catalog)
    timings = pd.read_parquet(kept)
    settings = getattr(source_parameters(""), MODEL)
    trained = train(MODEL, timings, catalog, False, settings, 0, 1, RUN_TIME)
    answers = predict(trained, timings, catalog, 0), fit_baselines(timings, catalog, 0)
    results, scores = score(MODEL, timings, *answers)
    results.to_parquet(setup.work / "results.parquet")
    print(
        "It learned from {training_examples:,} runs, {generated_examples:,} generated.\n".format(
            **scores
        )
    )
    print(f"The trees' share of the blend is {trained[0].details['trees_share']:.0%}.\n")
    print_header("queries", "plans", "count", *PREDICTORS.values(), "in the interval")
    for split in sorted(set(results["split"])):
        for planner, prefix in PLANNERS.items():
            start = ("" if split == "test" else f"{split}_") + prefix
            errors = (
                f"{scores[f'{start}{each}q_median']:.3f}, {scores[f'{start}{each}q_p95']:.2f}"
                for each in PREDICTORS
            )
            count, covered = scores[f"{start}examples"], scores[f"{start}coverage"]
            print_row(split, planner, f"{count:.0f}", *errors, f"{covered:.1%}")
    for plot, figure in draw(MODEL, name, results, trained).items():
        figure.savefig(setup.figures / f"{plot}_{name}.png", dpi=100)
