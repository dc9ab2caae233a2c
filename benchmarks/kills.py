"""Kill training at random moments, resume it, and compare the model with an unbroken run's.

python benchmarks/kills.py DATA [KILLS]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import made
from processes import VISIONKIT

from visionkit.classifier.folder import read_folder

rng = random.Random(0)


def train(arguments: list, work: Path, stop_after: float | None = None) -> bool:
    """Returns whether it was stopped. One stop in four is Ctrl-C."""
    command = [*VISIONKIT, "train", *arguments, "--out", work / "model", "--resume"]
    environment = os.environ | {"VISIONKIT_CACHE": str(work / "cache")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            said = process.communicate(timeout=stop_after)[1]
        except subprocess.TimeoutExpired:
            process.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
            process.communicate()
            return True
    if process.returncode:
        sys.exit(said.decode())
    return False


def contents(work: Path) -> tuple:
    """The files are named by their checksums."""
    temperature = read_folder(work / "model", {"familiarity", "spare"})[0].temperature
    return temperature, sorted(path.name for path in (work / "model").glob("*-*.*"))


if __name__ == "__main__":
    data, wanted = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 50
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        photos = made.photos(root / "photos", data / "trash/train", 300)
        explicit = ["--model", "convnet3", "--preset", "squash:32+zoom+mirror", "--schedule", "plateau"]
        jobs = {
            "automatic, frozen": [photos, "--quality", "fast"],
            "automatic, from scratch": [data / "digits/val.txt", "--quality", "fast"],
            "explicit": [photos, *explicit, "--epochs", "12", "--patience", "8"],
        }
        for number, (name, arguments) in enumerate(jobs.items()):
            start = time.perf_counter()
            train(arguments, unbroken := root / f"{number}")
            whole, kills, runs, same = time.perf_counter() - start, 0, 0, 0
            while kills < wanted / len(jobs):
                work, runs = root / f"{number}-{runs}", runs + 1
                while train(arguments, work, rng.uniform(0.15, 0.95) * whole):
                    kills += 1
                same += contents(work) == contents(unbroken)
            print(f"{name}: {kills} stops in {runs} runs; {same} ended with the unbroken run's model", flush=True)
