"""Every verb at small and large sizes, under a memory cap, through the command line and the API.

    python benchmarks/sizes.py DATA WORK photos:100 photos:2000 photos:20000 fashion:7000 fashion:70000

WORK keeps the datasets that are made. Each verb starts with an empty cache. fashion:60000 is Fashion-MNIST's
training side, and is then scored on its test side.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import made
from processes import VISIONKIT, measure

API = "import sys, time, visionkit as vk; data, model, out, quality = sys.argv[1:]; {}"
# Arguments of the command, and the same in Python.
VERBS = {
    "train": (
        "train {data} --out {model} --overwrite --quality {quality}",
        "vk.Trainer(quality=quality).fit(data).save(out)",
    ),
    "predict": ("predict {model} {data} --csv {out}", "vk.load(model).predict(data).to_csv(out)"),
    "evaluate": ("evaluate {model} {data}", "print(vk.load(model).evaluate(data))"),
    "report": ("evaluate {model} {data} --report {out}", "vk.load(model).evaluate(data, report=out)"),
    "check": ("check {data} --no-page", "print(vk.check(data))"),
    "export": ("export {model} {out}", "vk.load(model).export(out)"),
    "explicit": (
        "train {data} --out {out} --model convnet3 --epochs 1",
        "vk.Trainer(model='convnet3', epochs=1).fit(data)",
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--verbs", nargs="*", default=list(VERBS))
    parser.add_argument("--api", nargs="*", default=list(VERBS), help="the verbs to time in Python too")
    parser.add_argument("--quality", default="balanced")
    parser.add_argument("--cap-gb", type=float, default=3)
    options = parser.parse_args()
    for name in options.sets:
        kind, count = name.split(":")
        data, model = options.work / f"{kind}-{count}", options.work / f"{kind}-{count}-model"
        if kind == "fashion":
            made.fashion(data, ("train", "t10k"), int(count))
        else:
            made.photos(data, options.data / "trash/train", int(count))
        for verb in options.verbs:
            command, code = VERBS[verb]
            with tempfile.TemporaryDirectory() as out:
                words = [
                    word.format(data=data, model=model, out=f"{out}/cli", quality=options.quality)
                    for word in command.split()
                ]
                line = f"{name} {verb}: command {measure(*VISIONKIT, *words, cap_gb=options.cap_gb)}"
                if verb in options.api:
                    script = sys.executable, "-c", API.format(code), data, model, f"{out}/api", options.quality
                    line += f"; API {measure(*script, cap_gb=options.cap_gb)}"
            print(line, flush=True)
        if name == "fashion:60000":
            test = made.fashion(options.work / "fashion-test", ("t10k",), 10_000)
            print(
                "Test accuracy:", json.loads(measure(*VISIONKIT, "evaluate", model, test, "--json").output)["accuracy"]
            )
