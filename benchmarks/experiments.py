"""The accuracy, time and memory of the experiments, each from an empty project folder.

python benchmarks/experiments.py --out DIR --cosql PATH [NAME...]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import click

BIN = Path(sys.executable).parent
PLAIN = "bidirectional=false link_repeats=false copying=false name_dropout=0 phrases=0"
PLAIN += " constrained=false beam_width=1"
UNWEIGHTED = [f"seq2seq.operator_{task}.complexity_weighting=0" for task in ("impl", "order")]
ENRICHED = "enrichment.seq2seq.count=5000"

# name: the workload, the pipelines, and parameters
RUNS = {
    "lahman-impl": ("lahman", "operator_impl", []),
    "lahman-default": ("lahman", "__default__", []),
    "cosql-impl": ("cosql", "operator_impl", []),
    "cosql-order": ("cosql", "operator_order", []),
    "cosql-random": ("cosql", "__default__", ["split.by=random"]),
    "cosql-database": ("cosql", "__default__", ["split.by=unseen_database"]),
    "cosql-full": ("cosql", "full_plan", []),
    "cosql-full-random": ("cosql", "full_plan", ["split.by=random"]),
    "cosql-full-plain": ("cosql", "full_plan", [f"seq2seq.full_plan.{p}" for p in PLAIN.split()]),
    "cosql-unweighted": ("cosql", "__default__", ["split.by=random", *UNWEIGHTED]),
    "cosql-enriched": ("cosql", "__default__", ["split.by=random", ENRICHED]),
    "cosql-raw": ("cosql", "raw_plan", []),
}
COLUMNS = (
    *("examples", "exact_match", "exact_match_low", "exact_match_high", "token_accuracy"),
    *("rule_exact_match", "nearest_exact_match", "dummy_exact_match", "cost_exact_match"),
    *("flat_exact_match", "flat_rule_exact_match", "nested_exact_match", "nested_rule_exact_match"),
    *("well_formed", "calibration_error"),
    *("validation_exact_match", "validation_complex_exact_match", "validation_complex_examples"),
)


def run(folder, workload, pipelines, parameters, cosql):
    """Seconds, and the peak memory of the largest process in GB."""
    subprocess.run([BIN / "plancast", "init", folder], check=True, stdout=subprocess.DEVNULL)
    command = [BIN / "kedro", "run", f"--pipelines={pipelines}"]
    if workload == "cosql":
        command += ["--env", "cosql"]
        parameters = [*parameters, f"workload.path={cosql.resolve()}"]
    if parameters:
        command += ["--params", ",".join(parameters)]
    started = time.perf_counter()
    with (folder / "console.txt").open("w") as console:
        process = subprocess.Popen(command, cwd=folder, stdout=console, stderr=console)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"The run failed; see {folder / 'console.txt'}")
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def print_scores(folder):
    print("| task | model | " + " | ".join(COLUMNS) + " |")
    for file in sorted(folder.glob("data/08_reporting/*/*/scores.json/*/scores.json")):
        scores = json.loads(file.read_text())
        cells = [f"{scores[name]:.4g}" if name in scores else "" for name in COLUMNS]
        print("| " + " | ".join([*file.parts[-5:-3], *cells]) + " |")
    print({name: value for name, value in scores.items() if name.startswith("queries_")})


@click.command()
@click.option("--out", required=True, type=click.Path(path_type=Path))
@click.option("--cosql", required=True, type=click.Path(exists=True, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(RUNS)))
def main(out, cosql, names):
    for name in names or RUNS:
        seconds, gigabytes = run(out / name, *RUNS[name], cosql)
        print(f"\n{name}: {seconds:.0f} s, {gigabytes:.2f} GB")
        print_scores(out / name)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
