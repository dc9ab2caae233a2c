"""Scores, wall time and peak memory of visionkit and its peers, as whole processes, one after another.

    python benchmarks/training.py DATA --peers PYTHON --sets trash --rows tutorial probe balanced fast best 20

DATA holds the sets named in processes.py; any other set is a folder in it with train/ and test/. A row is the
probe, a recipe of peer_fastai.py, a quality, or a time limit. Results gather in --results, so rows can be run apart.
A score is the accuracy, or for tags the mean average precision.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from processes import LABEL_COLUMNS, SETS, VISIONKIT, measure

import visionkit as vk

PEERS = {"probe": "peer_probe.py"} | dict.fromkeys(("tutorial", "best-shot", "squashed"), "peer_fastai.py")


def run_peer(row: str, datasets: list[vk.ImageDataset], python: str, work: Path) -> dict:
    runs = []
    for verb, dataset in zip(("train", "predict"), datasets, strict=True):
        items = [(str(each.path), each.label or each.labels) for each in dataset.samples]
        (listing := work / f"{verb}.json").write_text(json.dumps(items))
        runs.append(measure(python, Path(__file__).with_name(PEERS[row]), verb, listing, work / "model", row))
    *f1, score = map(float, runs[1].output.splitlines()[-1].split())
    return {"score": score, "macro_f1": f1[0] if f1 else None} | costs(*runs)


def run_ours(row: str, train: Path, test: Path, options: list[object], work: Path) -> dict:
    choice = "--time-limit" if row.isdigit() else "--quality"
    trained = measure(*VISIONKIT, "train", train, "--out", work / "model", choice, row, *options)
    predicted = measure(*VISIONKIT, "evaluate", work / "model", test, "--json", *options)
    model, scores = vk.load(work / "model"), json.loads(predicted.output)
    name = "mean_average_precision" if model.card.task.multi_label else "accuracy"
    return {
        "score": scores[name],
        "printed": getattr(model.validation, name),
        "macro_f1": scores["macro_f1"],
        "calibration_error": scores["calibration_error"],
        "cautions": [each.kind for each in model.validation.cautions] + [each["kind"] for each in scores["cautions"]],
        "recipe": model.card.recipe,
    } | costs(trained, predicted)


def costs(trained, predicted) -> dict:
    return {"seconds": trained.seconds, "megabytes": trained.megabytes, "predict": predicted.seconds}


def print_table(results: Path) -> None:
    runs = {(run["set"], run["row"]): run for run in map(json.loads, results.read_text().splitlines())}
    print("| Set | Row | Test | Printed | Train | Memory | Predict | Speed beside the peers |\n" + "|---" * 8 + "|")
    for (name, row), run in runs.items():
        ratios = [
            f"{peer} {theirs['seconds'] / run['seconds']:.1f}× and {theirs['predict'] / run['predict']:.1f}×"
            for peer in PEERS
            if row not in PEERS and (theirs := runs.get((name, peer)))
        ]
        printed = f"{run['printed']:.1%}" if "printed" in run else ""
        print(
            f"| {name} | {row} | {run['score']:.1%} | {printed} | {run['seconds']:.1f} s | {run['megabytes']:,} MB "
            f"| {run['predict']:.1f} s | {'; '.join(ratios)} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has fastai, timm and scikit-learn")
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    parser.add_argument("--rows", nargs="*", default=["tutorial", "probe", "fast", "balanced", "best"])
    parser.add_argument("--results", type=Path, default=Path("results.jsonl"))
    options = parser.parse_args()
    for name in options.sets:
        paths = [options.data / part for part in SETS.get(name, (f"{name}/train", f"{name}/test"))]
        column = LABEL_COLUMNS.get(name)
        for row in options.rows:
            with tempfile.TemporaryDirectory() as work:
                if row in PEERS:
                    datasets = [vk.open_dataset(path, label_column=column) for path in paths]
                    result = run_peer(row, datasets, options.peers, Path(work))
                else:
                    result = run_ours(row, *paths, ["--label-column", column] if column else [], Path(work))
            with options.results.open("a") as file:
                print(json.dumps({"set": name, "row": row} | result), file=file)
    print_table(options.results)
