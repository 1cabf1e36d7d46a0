"""Generated queries for the training split, which tell nothing of the held-out ones."""

import pandas as pd

from plancast.evaluation.examples import with_keys
from plancast.evaluation.settings import SplitSettings
from plancast.evaluation.splits import held_out_keys, trainable_databases
from plancast.sql.catalog import Catalog
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings


def generate_training_queries(
    splits: pd.DataFrame,
    split: SplitSettings,
    catalog: Catalog,
    generator: GeneratorSettings,
    seed: int,
) -> pd.DataFrame:
    """At most `generator.count` queries, modelled on the training queries alone."""
    training = splits[splits["split"] == "train"]
    queries = generate_queries(
        catalog, generator, seed, training, trainable_databases(splits, split)
    )
    keyed = with_keys(queries, catalog)
    known = keyed["key"].isin(held_out_keys(splits)) | keyed["query_id"].isin(splits["query_id"])
    return keyed.loc[~known, queries.columns]


def enriched(own: pd.DataFrame, generated: pd.DataFrame) -> pd.DataFrame:
    """Both, told apart by the column `generated`."""
    parts = [own.assign(generated=False), generated.assign(generated=True)]
    return pd.concat([part for part in parts if len(part)], ignore_index=True)
