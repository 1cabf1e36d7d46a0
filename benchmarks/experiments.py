"""The accuracy, time and memory of the experiments, each from an empty project folder."""

import shutil

from harness import kedro_run, new_project, print_header, print_row, print_scores, stored, timed

PLAIN = "bidirectional=false link_repeats=false copying=false name_dropout=0 phrases=0"
PLAIN += " constrained=false beam_width=1"
UNWEIGHTED = [f"seq2seq.operator_{task}.complexity_weighting=0" for task in ("impl", "order")]
ENRICHED = "enrichment.seq2seq.count=5000"
LARGE_STATS = ["models=[stats]", "enrichment.stats.count=40000"]

# name: the environment, the pipelines, and parameters
RUNS = {
    "lahman-impl": ("lahman", "operator_impl", []),
    "lahman-default": ("lahman", "__default__", []),
    "lahman-stats-large": ("lahman", "__default__", LARGE_STATS),
    "cosql-impl": ("cosql", "operator_impl", []),
    "cosql-order": ("cosql", "operator_order", []),
    "cosql-random": ("cosql", "__default__", ["split.by=random"]),
    "cosql-database": ("cosql", "__default__", ["split.by=unseen_database"]),
    "cosql-full": ("cosql", "full_plan", []),
    "cosql-full-random": ("cosql", "full_plan", ["split.by=random"]),
    "cosql-full-plain": ("cosql", "full_plan", [f"seq2seq.full_plan.{p}" for p in PLAIN.split()]),
    "cosql-unweighted": ("cosql", "__default__", ["split.by=random", *UNWEIGHTED]),
    "cosql-enriched": ("cosql", "__default__", ["split.by=random", ENRICHED]),
    "cosql-stanford": ("cosql", "operator_impl", ["split.by=random"]),
    "cosql-raw": ("cosql", "raw_plan", []),
    "thesis": ("thesis", "__default__", ["repeats=5"]),
    "thesis-full": ("thesis", "full_plan", []),
}
# What follows `kedro run`, and the seconds that it may take on two idle cores.
TIME_TARGETS = {
    "--pipelines=operator_impl --tags=bow,glove": 60,
    "--pipelines=operator_impl": 180,
    "--pipelines=__default__": 300,
}


def run_on_cosql(setup, pipelines, parameters, *options, env="cosql"):
    parameters = [*parameters, f"workload.path={setup.data('cosql_dataset')}"]
    return kedro_run(new_project(setup.work), pipelines, parameters, f"--env={env}", *options)


def measure(setup, name):
    env, pipelines, parameters = RUNS[name]
    if name == "cosql-stanford":
        parameters = [*parameters, f"glove.path={min(setup.data('glove').glob('*.txt'))}"]
    if env == "lahman":
        cost = kedro_run(new_project(setup.work), pipelines, parameters)
    else:
        cost = run_on_cosql(setup, pipelines, parameters, env=env)
    print(f"{cost.seconds:.0f} s, {cost.gigabytes:.2f} GB\n")
    print_scores(setup.work)
    if name == "lahman-impl":
        plot = stored(setup.work, "operator_impl/models_by_complexity.png")
        shutil.copy(plot, setup.figures)


def whole_runs(setup):
    print_header("kedro run", "seconds", "target", "GB")
    for number, (options, target) in enumerate(TIME_TARGETS.items()):
        cost = timed(new_project(setup.work / str(number)), "kedro", "run", *options.split())
        print_row(f"`{options}`", f"{cost.seconds:.0f}", target, f"{cost.gigabytes:.2f}")
