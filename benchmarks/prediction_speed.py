"""Prediction's latency, throughput and start-up time, on CoSQL's queries.

The network's weights do not change its speed, so it is trained for one epoch. Each distinct query
is timed on its own database's catalog.
"""

import gc
import time
from statistics import median, quantiles

import pandas as pd
from experiments import run_on_cosql
from harness import stored, stored_model, timed

from plancast.prediction.folder import save_model
from plancast.prediction.predictor import Predictor


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def measure(setup):
    project = setup.work

    def command(*line, repeats=7):
        return median(timed(project, *line).seconds for _ in range(repeats))

    run_on_cosql(setup, "operator_impl", ["graph.max_epochs=1"], "--to-outputs=graph_model")
    network, catalog = stored_model(project)
    queries = pd.read_parquet(stored(project, "queries.parquet"))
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
    save_model(project / "model", network, predictor.catalog)
    for count in (1, 10_000, 100_000):
        (project / "queries.sql").write_text(
            ";\n".join(texts[i % len(texts)] for i in range(count))
        )
        options = ("--model=model", "--format=json", "queries.sql")
        taken = command("plancast", "predict", *options, repeats=7 if count == 1 else 1)
        print(f"plancast predict, {count:,} queries: {taken:.2f} s")
    for line in ("plancast --help", "kedro registry list"):
        print(f"{line}: {command(*line.split()):.2f} s")
