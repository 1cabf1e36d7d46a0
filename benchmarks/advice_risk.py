"""How often `predict`'s default advice makes a wide join slower, and what it gains in all.

Every query is executed, as written and as advised in turn. The advised time includes prediction.
"""

import gc
import time

import pandas as pd
from databases import load_database
from harness import timed
from planning_time import explained
from psycopg2.errors import QueryCanceled

import plancast
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings

SEED = 271828  # The policy's thresholds were set on other seeds.
QUERIES = GeneratorSettings(
    count=150, min_tables=12, max_tables=18, size_decay=1, advanced_share=0, join_on_share=0.2
)
CUT_OFF_MS = 2000
ROUNDS, ROUNDS_IN_DOUBT = 2, 5


def is_slower(advised_ms, written_ms):
    """Nothing is known to be slower than a run that was cut off."""
    is_longer = (advised_ms >= 2 * written_ms) & (advised_ms >= written_ms + 50)
    return is_longer & (written_ms < CUT_OFF_MS)


def total_ms(connection, sql, settings, cut_off_ms):
    """Planning and running together."""
    settings = settings | {"statement_timeout": str(round(cut_off_ms))}
    try:
        result = explained(connection, sql, settings, "ANALYZE, TIMING off")
    except QueryCanceled:
        return cut_off_ms
    return result["Planning Time"] + result["Execution Time"]


def measure_query(connection, predictor, sql):
    """The fastest run of each. A query that seems slower gets more rounds."""
    predict, written, advised = [], [], []
    for done in range(ROUNDS_IN_DOUBT):
        started = time.perf_counter()
        prediction = predictor.predict(sql)
        predict.append((time.perf_counter() - started) * 1000)
        written.append(total_ms(connection, sql, {}, CUT_OFF_MS))
        if advice := prediction.advice:
            cut_off = max(2 * min(written) + 50, CUT_OFF_MS)
            advised.append(total_ms(connection, advice.sql, advice.settings, cut_off))
        ours = min(predict) + min(advised or written)
        is_settled = not advice or (done + 1 >= ROUNDS and not is_slower(ours, min(written)))
        if is_settled:
            break
    return {"advised": bool(advice), "note": prediction.note, "written": min(written), "ours": ours}


def measure_all(dsn, model, seed=SEED):
    predictor = plancast.load(model)
    predictor.predict(generate_queries(predictor.catalog, QUERIES, seed + 1)["sql"][:30])
    gc.freeze()
    with read_only(dsn) as connection:
        queries = generate_queries(predictor.catalog, QUERIES, seed)["sql"]
        return pd.DataFrame([measure_query(connection, predictor, sql) for sql in queries])


def summary(results):
    advised = results[results["advised"]]
    figures = {
        "queries": len(results),
        "advised": len(advised),
        "twice as slow and 50 ms slower": is_slower(advised["ours"], advised["written"]).sum(),
        "twice as fast and 50 ms faster": is_slower(advised["written"], advised["ours"]).sum(),
        "advised, and cut off both ways": (
            advised[["ours", "written"]].min(axis=1) >= CUT_OFF_MS
        ).sum(),
        "advised queries, median speed-up": (advised["written"] / advised["ours"]).median(),
    }
    for name, rows in (("advised queries", advised), ("all queries", results)):
        for column, label in (("written", "as written"), ("ours", "with predict")):
            figures[f"{name}, seconds {label}"] = rows[column].clip(upper=CUT_OFF_MS).sum() / 1000
    return pd.Series(figures)


def report(results):
    table = results.groupby("database").apply(summary).T.assign(both=summary(results))
    print(table.round(2).to_string())
    print(results[~results["advised"]]["note"].value_counts().to_string())


def measure(setup):
    frames = []
    with private_cluster() as server:
        for folder in map(setup.data, ("lahman", "travel")):
            dsn, model = load_database(server, folder), setup.work / folder.name
            timed(setup.work, "plancast", "train", "--dsn", dsn, "--out", model)
            frames.append(measure_all(dsn, model).assign(database=folder.name))
    results = pd.concat(frames, ignore_index=True)
    results.to_csv(setup.figures / "advice_risk.csv", index=False)
    report(results)
