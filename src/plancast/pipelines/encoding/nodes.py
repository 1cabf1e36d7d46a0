from __future__ import annotations

from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.pipelines.plan_extraction.nodes import commonest_reasons, explain_on
from plancast.runtime.console import say, step
from plancast.runtime.reuse import reusable

if TYPE_CHECKING:
    import pandas as pd

    from plancast.evaluation.settings import SplitSettings
    from plancast.runtime.servers import Servers
    from plancast.sql.catalog import Catalog
    from plancast.workloads.generator.settings import GeneratorSettings
    from plancast.workloads.tables import Tables


def split_queries(plans: pd.DataFrame, statistics: Catalog, split: SplitSettings) -> pd.DataFrame:
    """Split the queries once for all tasks, so that no task trains on what another tests."""
    from plancast.evaluation.examples import with_keys
    from plancast.evaluation.splits import assign_splits

    with step(f"Splitting by {split.by}"):
        queries = with_keys(plans[["query_id", "database", "sql"]], statistics)
        queries = queries[~queries["nested"]] if split.flat_only else queries
        return queries.assign(split=assign_splits(queries, split))


def own_plans(plans: pd.DataFrame, splits: pd.DataFrame) -> pd.DataFrame:
    """Gather the workload's own plans to train and validate on, and none of the test split."""
    known = splits.loc[splits["split"] != "test", ["query_id", "split"]]
    return plans.merge(known, on="query_id").assign(generated=False)


@reusable("stored plans to train on")
def gather_training_plans(
    group: str,
    plans: pd.DataFrame,
    splits: pd.DataFrame,
    split: SplitSettings,
    generator: GeneratorSettings | None,
    seed: int,
    statistics: Catalog,
    tables: Tables,
    servers: Servers,
    workload: str,
    timeout_seconds: float,
) -> pd.DataFrame:
    """Gather the plans that a group of models trains and validates on, and none of the test split.

    They are the workload's own, and those of generated queries that are like no held-out query.
    """
    from plancast.evaluation.enrichment import enriched, generate_training_queries

    own = own_plans(plans, splits)
    if not (generator and generator.count):
        return own
    with step(f"Generating {generator.count:,} training queries for {group}"):
        queries = generate_training_queries(splits, split, statistics, generator, seed)
    with step(f"Planning {len(queries):,} of them that are like no held-out query") as progress:
        copies = servers.copies(tables, workload, statistics)
        more, rejects = explain_on(copies, statistics, queries, timeout_seconds, progress)
    if len(rejects):
        say(f"Rejected {len(rejects):,} of them: {commonest_reasons(rejects)}.")
    return enriched(own, more.assign(split="train"))


def encode(
    task: str, plans: pd.DataFrame, splits: pd.DataFrame, statistics: Catalog, all_operators: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Turn the workload's plans into a task's inputs and targets, and list those that fail."""
    from plancast.evaluation.examples import encode_examples
    from plancast.evaluation.splits import PARTS

    with step(f"Encoding {task}") as progress:
        examples, unencoded = encode_examples(plans, statistics, task, all_operators, progress)
    examples = examples.merge(splits[["query_id", "split"]], on="query_id", validate="one_to_one")
    if len(unencoded):
        say(f"{task} leaves out {len(unencoded):,}: {commonest_reasons(unencoded)}.")
    if empty := [part for part in PARTS if not (examples["split"] == part).any()]:
        raise PlancastError(
            f"The workload is too small for {task}, which takes {len(examples):,} of its "
            f"{len(plans):,} queries: none is in the {empty[0]} split. Add queries with joins."
        )
    return examples, unencoded


def encode_training_set(
    task: str, plans: pd.DataFrame, examples: pd.DataFrame, statistics: Catalog, all_operators: bool
) -> pd.DataFrame:
    """Give a task's examples of the training plans. The workload's own are encoded already."""
    from plancast.evaluation.enrichment import enriched
    from plancast.evaluation.examples import encode_examples

    training = plans[plans["split"] == "train"]
    own = examples[examples["query_id"].isin(training["query_id"])]
    generated, _ = encode_examples(training[training["generated"]], statistics, task, all_operators)
    return enriched(own, generated.assign(split="train"))
