from __future__ import annotations

from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.pipelines.console import say, step
from plancast.pipelines.plan_extraction.nodes import commonest_reasons, explain_on

if TYPE_CHECKING:
    import pandas as pd

    from plancast.datasets.servers import Servers
    from plancast.evaluation.settings import SplitSettings
    from plancast.queries.catalog import Catalog
    from plancast.workloads.generator.settings import GeneratorSettings
    from plancast.workloads.tables import Tables


def split_queries(plans: pd.DataFrame, statistics: Catalog, split: SplitSettings) -> pd.DataFrame:
    """Once for all tasks, so that no task trains on what another tests."""
    from plancast.evaluation.examples import with_keys
    from plancast.evaluation.splits import assign_splits

    with step(f"Splitting by {split.by}"):
        queries = with_keys(plans[["query_id", "database", "sql"]], statistics)
        return queries.assign(split=assign_splits(queries, split))


def generate_training_plans(
    model: str,
    splits: pd.DataFrame,
    split: SplitSettings,
    generator: GeneratorSettings,
    seed: int,
    statistics: Catalog,
    tables: Tables,
    servers: Servers,
    workload: str,
    timeout_seconds: float,
    earlier: list[pd.DataFrame] | None,
) -> pd.DataFrame:
    """More queries to train on, which give away nothing of the validation and test queries."""
    import pandas as pd

    from plancast.evaluation.enrichment import generate_training_queries

    if not generator.count:
        return pd.DataFrame(columns=["query_id", "database", "sql", "weight", "plan"])
    if earlier:
        say(f"Reusing the stored plans of the queries generated for {model}.")
        return earlier[0]
    with step(f"Generating {generator.count:,} training queries for {model}"):
        queries = generate_training_queries(splits, split, statistics, generator, seed)
    with step(f"Planning {len(queries):,} of them that are like no held-out query") as progress:
        copies = servers.copies(tables, workload, statistics)
        plans, rejects = explain_on(copies, statistics, queries, timeout_seconds, progress)
    if len(rejects):
        say(f"Rejected {len(rejects):,} of them: {commonest_reasons(rejects)}.")
    return plans


def encode(
    task: str, plans: pd.DataFrame, splits: pd.DataFrame, statistics: Catalog, all_operators: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The workload's own examples with their split, and the queries that cannot be encoded."""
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


def assemble_training_set(
    task: str,
    examples: pd.DataFrame,
    generated_plans: pd.DataFrame,
    statistics: Catalog,
    all_operators: bool,
) -> pd.DataFrame:
    from plancast.evaluation.enrichment import enriched
    from plancast.evaluation.examples import encode_examples

    generated, _ = encode_examples(generated_plans, statistics, task, all_operators)
    return enriched(examples[examples["split"] == "train"], generated.assign(split="train"))


def assemble_graph_training_set(
    plans: pd.DataFrame, splits: pd.DataFrame, generated_plans: pd.DataFrame
) -> pd.DataFrame:
    """The plans to train and to validate on. The test split is not among them."""
    from plancast.evaluation.enrichment import enriched

    known = splits.loc[splits["split"] != "test", ["query_id", "split"]]
    return enriched(plans.merge(known, on="query_id"), generated_plans.assign(split="train"))
