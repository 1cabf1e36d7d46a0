"""Run a command that pauses where it first opens or renames a file whose path matches a pattern.

Usage: python pausing.py PATTERN PROGRAM ARGUMENTS... It says PAUSED, and waits to be signalled.
"""

import os
import runpy
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

if __name__ == "__main__":
    patterns, program = [sys.argv[1]], Path(sys.executable).with_name(sys.argv[2])

    def pause(event, details):
        if patterns and event in ("open", "os.rename") and fnmatch(str(details[0]), patterns[0]):
            patterns.clear()
            os.write(1, f"PAUSED {os.getpid()}\n".encode())
            while True:
                time.sleep(0.05)

    if patterns[0]:
        sys.addaudithook(pause)
    sys.argv[:3] = [str(program)]
    runpy.run_path(str(program), run_name="__main__")
