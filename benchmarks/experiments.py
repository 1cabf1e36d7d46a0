"""The accuracy, time and memory of the experiments, each from an empty project folder."""

import shutil

from harness import kedro_run, new_project, print_scores, stored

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
    "cosql-stanford": ("cosql", "operator_impl", ["split.by=random"]),
    "cosql-raw": ("cosql", "raw_plan", []),
}


def run_on_cosql(setup, pipelines, parameters, *options):
    parameters = [*parameters, f"workload.path={setup.data('cosql_dataset')}"]
    return kedro_run(new_project(setup.work), pipelines, parameters, "--env=cosql", *options)


def measure(setup, name):
    workload, pipelines, parameters = RUNS[name]
    if name == "cosql-stanford":
        parameters = [*parameters, f"glove.path={min(setup.data('glove').glob('*.txt'))}"]
    if workload == "cosql":
        cost = run_on_cosql(setup, pipelines, parameters)
    else:
        cost = kedro_run(new_project(setup.work), pipelines, parameters)
    print(f"{cost.seconds:.0f} s, {cost.gigabytes:.2f} GB\n")
    print_scores(setup.work)
    if name == "lahman-impl":
        plot = stored(setup.work, "operator_impl/graph/accuracy_by_complexity.png")
        shutil.copy(plot, setup.figures)
