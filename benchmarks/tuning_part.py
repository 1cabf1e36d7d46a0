"""tuning.py, as a part of run.py."""

import shutil
from pathlib import Path

from harness import timed


def measure(setup):
    folders = [f"--{name}={setup.data(name)}" for name in ("lahman", "travel")]
    if (setup.outside / "tpch/data").exists():
        folders.append(f"--tpch={setup.data('tpch')}")
    else:
        print("TPC-H is left out: tpch/data holds no rows.\n")
    script = Path(__file__).with_name("tuning.py")
    timed(setup.work, "python", script, f"--work={setup.work}", *folders)
    print((setup.work / "figures.json").read_text())
    for plot in setup.work.glob("*.png"):
        shutil.copy(plot, setup.figures)
