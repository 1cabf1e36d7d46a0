"""Prediction's latency, throughput and start-up time, on CoSQL's queries.

python benchmarks/prediction_speed.py --model MODEL COSQL_PATH

Any model will do: the network's weights do not change its speed. Each distinct query is timed on
its own database's catalog.
"""

import gc
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import click

from plancast.postgres.cluster import private_cluster
from plancast.postgres.load import load_tables
from plancast.postgres.statistics import read_catalog
from plancast.prediction.folder import load_model, save_model
from plancast.prediction.predictor import Predictor
from plancast.workloads.cosql import read_cosql


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def command(*arguments, repeats=7):
    line = [Path(sys.executable).with_name("plancast"), *arguments]
    options = {"check": True, "stdout": subprocess.DEVNULL}
    return median(seconds(subprocess.run, line, **options) for _ in range(repeats))


@click.command()
@click.option("--model", required=True, type=click.Path(exists=True))
@click.argument("cosql", type=click.Path(exists=True, path_type=Path))
def main(model, cosql):
    tables, queries = read_cosql(cosql)
    with private_cluster() as dsn:
        catalog = read_catalog(dsn, load_tables(dsn, tables))
    network, _ = load_model(model)
    usable = queries[queries["problem"].isna()].drop_duplicates(["database", "sql"])
    work = [
        (Predictor(network, catalog.of(database)), list(rows["sql"]))
        for database, rows in usable.groupby("database")
    ]
    gc.freeze()
    first = sum(seconds(predictor.predict, texts) for predictor, texts in work)
    warm = sum(seconds(predictor.predict, texts) for predictor, texts in work)
    singles = [seconds(predictor.predict, sql) * 1000 for predictor, texts in work for sql in texts]
    print(f"{len(usable):,} queries")
    print(f"one, warm: median {median(singles):.2f} ms, p95 {quantiles(singles, n=20)[-1]:.2f} ms")
    print(f"batches, first pass: {len(usable) / first:,.0f} queries a second")
    print(f"batches, warm: {len(usable) / warm:,.0f} queries a second")

    predictor, texts = max(work, key=lambda each: len(each[1]))
    with tempfile.TemporaryDirectory() as folder:
        save_model(folder, network, predictor.catalog)
        file = Path(folder, "queries.sql")
        for count in (1, 10_000, 100_000):
            file.write_text(";\n".join(texts[i % len(texts)] for i in range(count)))
            options = ("--model", folder, "--format", "json", file)
            taken = command("predict", *options, repeats=7 if count == 1 else 1)
            print(f"plancast predict, {count:,} queries: {taken:.2f} s")
    print(f"plancast --help: {command('--help'):.2f} s")


if __name__ == "__main__":
    main()
