"""Run a command as a whole process, with an empty visionkit cache, and measure it. Linux only."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

VISIONKIT = [sys.executable, "-m", "visionkit"]
SETS = {
    "trash": ("trash/train", "trash/test"),
    "gala": ("gala/fit.csv", "gala/holdout.csv"),
    "pets": ("pets/train", "pets/test"),
    "digits": ("digits/train.txt", "digits/val.txt"),
    "fruit": ("fruit/train", "fruit/test"),
    "blood": ("blood/train", "blood/test"),
    "aerial": ("aerial/train.csv", "aerial/test.csv"),
    "leaves": ("leaves/train.csv", "leaves/test.csv"),
    "aerial-tags": ("aerial/train.csv", "aerial/test.csv"),
}
LABEL_COLUMNS = {"aerial": "scene", "aerial-tags": "tags"}


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: int
    """The peak resident memory of the largest process."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,} MB"


def measure(*command: object, cap_gb: float | None = None) -> Measured:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap_gb * 2**30),) * 2)

    with tempfile.TemporaryDirectory() as cache, tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        # GNU time, because a child of this process would inherit its peak.
        finished = subprocess.run(
            ["time", "-f", "%M", "-o", peak.name, *map(str, command)],
            env=os.environ | {"VISIONKIT_CACHE": cache, "HF_HUB_DISABLE_TELEMETRY": "1"},
            preexec_fn=cap if cap_gb else None,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
        if finished.returncode:
            sys.exit(f"{command} failed:\n{finished.stderr[-3000:]}")
        return Measured(seconds, int(peak.read()) // 1024, finished.stdout)
