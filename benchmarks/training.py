"""Accuracy, wall time and peak memory of visionkit and fastai, as whole processes, one after another.

    python benchmarks/training.py DATA --fastai PYTHON --sets trash --rows tutorial balanced fast best 20

DATA holds the sets named in processes.py; any other set is a folder in it with train/ and test/. A row is a
recipe of peer_fastai.py, a quality, or a time limit. Results gather in --results, so rows can be run apart.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure
from processes import SETS, VISIONKIT, measure

import visionkit as vk

PEER = Path(__file__).with_name("peer_fastai.py")
PEER_ROWS = ("tutorial", "best-shot", "squashed")
LABEL_OFFSETS = {"fast": (-13, -3), "balanced": (18, -12)}


def write_listing(source: Path, path: Path) -> Path:
    path.write_text(json.dumps([(str(each.path), each.label) for each in vk.open_dataset(source).samples]))
    return path


def run_row(row: str, train: Path, test: Path, seed: int, fastai: str, work: Path) -> dict:
    model = work / "model"
    if row in PEER_ROWS:
        trained = measure(fastai, PEER, "train", write_listing(train, work / "train.json"), model, row)
        predicted = measure(fastai, PEER, "predict", write_listing(test, work / "test.json"), model)
        scores = {"accuracy": float(predicted.output.split()[-1])}
    else:
        option = "--time-limit" if row.isdigit() else "--quality"
        trained = measure(*VISIONKIT, "train", train, "--out", model, option, row, "--seed", seed)
        predicted = measure(*VISIONKIT, "predict", model, test, "--csv", work / "answers.csv")
        evaluation = json.loads(measure(*VISIONKIT, "evaluate", model, test, "--json").output)
        scores = {name: evaluation[name] for name in ("accuracy", "calibration_error")}
        scores["recipe"] = vk.load(model).card.recipe
    return scores | {"seconds": trained.seconds, "megabytes": trained.megabytes, "predict": predicted.seconds}


def means(results: Path) -> dict[str, dict[str, dict[str, float]]]:
    runs = defaultdict(lambda: defaultdict(list))
    for run in map(json.loads, results.read_text().splitlines()):
        runs[run["set"]][run["row"]].append(run)
    figures = ("accuracy", "seconds", "megabytes", "predict")
    return {
        name: {row: {key: mean(run[key] for run in each) for key in figures} for row, each in rows.items()}
        for name, rows in runs.items()
    }


def print_table(table: dict) -> None:
    print("| Set | Row | Accuracy | Train | Peak MB | Speed | Errors | Predict test set |\n" + "|---" * 8 + "|")
    for name, rows in table.items():
        for row, got in rows.items():
            speed = errors = ""
            if peer := rows.get("tutorial"):
                speed = f"{peer['seconds'] / got['seconds']:.1f}×"
                errors = f"{(1 - got['accuracy']) / max(1 - peer['accuracy'], 1e-9):.2f}×"
            print(
                f"| {name} | {row} | {got['accuracy']:.1%} | {got['seconds']:.1f} s | {got['megabytes']:,.0f} "
                f"| {speed} | {errors} | {got['predict']:.1f} s |"
            )


def plot(table: dict, path: Path) -> None:
    figure = Figure((3 * len(table), 3), layout="constrained")
    for axes, (name, rows) in zip(figure.subplots(1, len(table), squeeze=False)[0], table.items(), strict=True):
        for row, got in rows.items():
            if not row.isdigit():
                point, peer = (got["seconds"], 100 * got["accuracy"]), row in PEER_ROWS
                axes.plot(*point, "s" if peer else "o", color="#999999" if peer else "#1f6feb")
                offset = LABEL_OFFSETS.get(row, (0, 6))
                axes.annotate(row, point, xytext=offset, textcoords="offset points", ha="center", size=8)
        axes.set(title=name, xscale="log", xlabel="seconds to train", xlim=(1, 4000))
        axes.margins(y=0.2)
    figure.axes[0].set_ylabel("accuracy, %  (● visionkit, ■ fastai)")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fastai", default="python")
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    parser.add_argument("--rows", nargs="*", default=["tutorial", "fast", "balanced", "best"])
    parser.add_argument("--seeds", type=int, default=3, help="for the balanced row")
    parser.add_argument("--results", type=Path, default=Path("results.jsonl"))
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    for name in options.sets:
        train, test = (options.data / part for part in SETS.get(name, (f"{name}/train", f"{name}/test")))
        for row in options.rows:
            for seed in range(options.seeds if row == "balanced" else 1):
                with tempfile.TemporaryDirectory() as work:
                    result = run_row(row, train, test, seed, options.fastai, Path(work))
                with options.results.open("a") as file:
                    print(json.dumps({"set": name, "row": row, "seed": seed} | result), file=file)
    print_table(means(options.results))
    if options.plot:
        plot(means(options.results), options.plot)
