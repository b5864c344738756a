"""Runs the command line as users do, and measures the whole process."""

import os
import subprocess
import tempfile
import time
from typing import NamedTuple

# A forked child inherits its parent's peak memory, so a small launcher stands in between.
_LAUNCHER = "import subprocess, sys, resource as r; code = subprocess.call(sys.argv[2:]); " + (
    "print(*r.getrusage(r.RUSAGE_CHILDREN)[:3], file=open(sys.argv[1], 'w')); sys.exit(code)"
)
_AT_A_TIME = "import time; time.time = lambda: {}; from gpuledger.cli import main; main()"


class Run(NamedTuple):
    seconds: float
    peak_mib: int
    cpu_seconds: float


def measured(product, *words, now_at=None):
    command = product.command(*words)
    if now_at is not None:
        command[1:3] = ["-c", _AT_A_TIME.format(now_at)]
    with tempfile.NamedTemporaryFile("r") as usage, open(os.devnull, "w") as discard:
        launch = [command[0], "-S", "-c", _LAUNCHER, usage.name, *command]
        start = time.perf_counter()
        subprocess.run(launch, stdout=discard, check=True)
        seconds = time.perf_counter() - start
        user, system, peak_kib = map(float, usage.read().split())
        return Run(round(seconds, 2), int(peak_kib) // 1024, round(user + system, 2))


def timed(work):
    start = time.perf_counter()
    work()
    return round(time.perf_counter() - start, 2)
