"""Planning time and plan cost on wide joins: PostgreSQL, plancast and a greedy order.

Each database gets a model from `plancast train` with its defaults.
The queries come from the generator under a seed that training does not use.
"""

import gc
import time

import pandas as pd
from databases import load_database
from greedy_order import greedy_plan
from harness import print_scores, timed
from matplotlib.figure import Figure
from psycopg2.errors import QueryCanceled

import plancast
from plancast.advice.pinning import pin
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only, roll_back
from plancast.sql.binder import bind
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings

SEED = 31337
WIDE = range(12, 19)
PER_SIZE = 24  # wide comma joins, for each number of tables
TIMEOUT_MS = 1000


def explained(connection, sql, settings, options="SUMMARY"):
    try:
        with connection.cursor() as cursor:
            for setting in settings.items():
                cursor.execute("SELECT set_config(%s, %s, true)", setting)
            cursor.execute(f"EXPLAIN (FORMAT JSON, {options}) {sql}")
            return cursor.fetchone()[0][0]
    finally:
        roll_back(connection)


def planned(connection, sql, settings):
    """The faster of two plannings in milliseconds, and the plan's cost."""
    runs = [explained(connection, sql, settings | {"jit": "off"}) for _ in range(2)]
    return min(run["Planning Time"] for run in runs), max(runs[0]["Plan"]["Total Cost"], 0.01)


def run_ms(connection, sql, settings):
    settings = settings | {"statement_timeout": str(TIMEOUT_MS)}
    try:
        for _ in range(2):
            result = explained(connection, sql, settings, "ANALYZE, TIMING off")
    except QueryCanceled:
        return TIMEOUT_MS
    return result["Execution Time"]


def queries(catalog, tables, join_on, count, seed):
    shape = {"min_tables": tables, "max_tables": tables, "size_decay": 1, "advanced_share": 0}
    settings = GeneratorSettings(count=count, join_on_share=join_on, **shape)
    return generate_queries(catalog, settings, seed + tables)["sql"]


def measure_query(connection, predictor, sql, runs):
    started = time.perf_counter()
    prediction = predictor.predict(sql)
    row = {"predict_ms": (time.perf_counter() - started) * 1000, "note": prediction.note}
    row["postgres_ms"], row["postgres_cost"] = planned(connection, sql, {})
    # The pinned plan is measured where advice is withheld too, so that no miss is hidden.
    query = bind(sql, predictor.catalog)
    advice = prediction.advice or pin(query, prediction.plan, exact=False)
    greedy = pin(query, greedy_plan(predictor.planner, query), exact=False)
    row["pinned_ms"], row["pinned_cost"] = planned(connection, advice.sql, advice.settings)
    row["greedy_cost"] = planned(connection, greedy.sql, greedy.settings)[1]
    row["advised"] = prediction.advice is not None
    if runs and prediction.advice:
        row["postgres_run_ms"] = run_ms(connection, sql, {})
        row["pinned_run_ms"] = run_ms(connection, advice.sql, advice.settings)
    return row


def measure_all(dsn, model):
    predictor = plancast.load(model)
    predictor.predict(queries(predictor.catalog, 18, 0, 30, SEED - 100))
    gc.freeze()
    rows = []
    with read_only(dsn) as connection:
        for form, join_on in (("comma", 0), ("JOIN ... ON", 1)):
            for tables in range(2, WIDE.stop):
                wide = form == "comma" and tables in WIDE
                count = PER_SIZE if wide else PER_SIZE // 4
                for i, sql in enumerate(queries(predictor.catalog, tables, join_on, count, SEED)):
                    row = measure_query(connection, predictor, sql, runs=wide and i < PER_SIZE // 3)
                    rows.append({"form": form, "tables": tables, "wide": wide, **row})
    return pd.DataFrame(rows)


def summary(results):
    wide = results[results["wide"]]
    advised = wide[wide["advised"]]
    ours = advised["predict_ms"] + advised["pinned_ms"]
    left_alone = wide[~wide["advised"]]
    everything = ours.sum() + (left_alone["predict_ms"] + left_alone["postgres_ms"]).sum()
    figures = {
        "queries": len(wide),
        "advised": len(advised) / len(wide),
        "PostgreSQL plans, mean ms": advised["postgres_ms"].mean(),
        "plancast predicts, mean ms": advised["predict_ms"].mean(),
        "pinned planning, mean ms": advised["pinned_ms"].mean(),
        "speed-up, advised: total": advised["postgres_ms"].sum() / ours.sum(),
        "speed-up, advised: median": (advised["postgres_ms"] / ours).median(),
        "speed-up, all queries: total": wide["postgres_ms"].sum() / everything,
    }
    for name, rows in (("advised", advised), ("all", wide)):
        for who in ("pinned", "greedy"):
            ratio = rows[f"{who}_cost"] / rows["postgres_cost"]
            figures[f"{who} cost ratio, {name}: median"] = ratio.median()
            figures[f"{who} cost ratio, {name}: 95th percentile"] = ratio.quantile(0.95)
    times = advised[["postgres_run_ms", "pinned_run_ms"]].dropna()
    figures["queries run"] = len(times)
    for column in times:
        figures[f"{column}: total, capped"] = times[column].sum()
        figures[f"{column}: timeouts"] = (times[column] >= TIMEOUT_MS).sum()
    ratio = times["pinned_run_ms"] / times["postgres_run_ms"]
    figures["run time ratio: median"] = ratio.median()
    figures["run time ratio: 95th percentile"] = ratio.quantile(0.95)
    return pd.Series(figures)


def plot(results, file):
    names = results["database"].unique()
    figure = Figure(figsize=(10, 3.6 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), 2, sharex=True, sharey=True, squeeze=False)
    results = results.assign(plancast_ms=results["predict_ms"] + results["pinned_ms"])
    lines = {
        "postgres_ms": ("PostgreSQL alone", "#E69F00", "-"),
        "plancast_ms": ("plancast, then pinned planning", "#0072B2", "-"),
        "pinned_ms": ("pinned planning alone", "#56B4E9", "--"),
    }
    groups = results.groupby(["database", "form"], sort=False)
    for axes, ((name, form), rows) in zip(grid.flat, groups, strict=True):
        for column, (label, colour, style) in lines.items():
            by_size = rows.groupby("tables")[column]
            axes.plot(by_size.median(), style, color=colour, label=label, marker=".")
            low, high = by_size.quantile(0.25), by_size.quantile(0.75)
            axes.fill_between(low.index, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set(title=f"{name}, {form}", yscale="log", xticks=range(2, WIDE.stop, 2))
        axes.set(xlabel="tables", ylabel="milliseconds (median and quartiles)")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        axes.label_outer()
    grid[0, 0].legend()
    figure.savefig(file, dpi=110)


def measure(setup):
    frames = []
    with private_cluster() as server:
        for folder in map(setup.data, ("lahman", "travel")):
            dsn, model = load_database(server, folder), setup.work / folder.name
            cost = timed(setup.work, "plancast", "train", "--dsn", dsn, "--out", model)
            print(
                f"plancast train on {folder.name}: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB\n"
            )
            print_scores(model)
            frames.append(measure_all(dsn, model).assign(database=folder.name))
    results = pd.concat(frames, ignore_index=True)
    results.to_csv(setup.figures / "planning_time.csv", index=False)
    plot(results, setup.figures / "planning_time.png")
    print(results.groupby("database").apply(summary).T.round(2).to_string())
    print(results[results["wide"]].groupby("database")["note"].value_counts().to_string())
