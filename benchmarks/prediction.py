"""Cold and warm prediction, and decoding large photos, each beside its peer.

python benchmarks/prediction.py DATA MODEL FASTAI_PYTHON
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import made
import numpy as np
import torch
from PIL import Image
from processes import VISIONKIT, measure
from torchvision import datasets, transforms

import visionkit as vk
from visionkit.data.reading import read_pictures
from visionkit.runtime.graph import UINT8, Graph


def seconds(work, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def cold(model: str, picture: Path, fastai: str) -> None:
    ours = [measure(*VISIONKIT, "predict", model, picture) for _ in range(7)]
    peer = median(measure(fastai, "-c", "import fastai.vision.all").seconds for _ in range(3))
    mine = median(each.seconds for each in ours)
    print(f"Cold: {mine:.2f} s, {ours[0].megabytes} MB; importing fastai {peer:.2f} s; {peer / mine:.1f}×")


def warm(model: vk.Classifier, picture: Path) -> None:
    graph, (_, height, width) = Graph(), model.card.input_shape
    logits = graph.include(model.network, graph.input("pictures", UINT8, ["N", height, width, 3]))["logits"]
    graph.output("logits", logits, ["N", len(model.classes)])
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(graph.standalone({}))

    def bare() -> None:
        session.run(None, {"pictures": np.asarray(Image.open(picture).resize((width, height)))[None]})

    theirs, ours = seconds(bare, 300), seconds(lambda: model.predict(picture), 300)
    print(f"Loaded: {ours * 1000:.2f} ms; Pillow and ONNX Runtime {theirs * 1000:.2f} ms; {ours / theirs:.2f}×")


def large_photos(source: Path, work: Path, noise: float) -> None:
    """Enlarged pictures with a sensor's grain, which is what makes a camera's files large."""
    folder = made.photos(work / f"noise-{noise}", source, 60, (1600, 1200))
    grain = np.random.default_rng(0).normal(0, noise, (3000, 4000, 1)).astype(np.int16)
    for path in folder.glob("*/*.jpg"):
        pixels = np.asarray(Image.open(path).resize((4000, 3000), Image.Resampling.BILINEAR)) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    theirs = datasets.ImageFolder(folder, transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor()]))
    peer = seconds(lambda: list(torch.utils.data.DataLoader(theirs, 10, num_workers=2)), 3)
    os.environ["VISIONKIT_CACHE_GB"] = "0"  # Every repeat decodes again.
    ours = seconds(lambda: read_pictures(vk.open_dataset(folder), vk.transforms.squash(224)), 3)
    size = median(path.stat().st_size for path in folder.glob("*/*.jpg")) / 1e6
    print(
        f"12 megapixels, {size:.1f} MB each: {60 / ours:.0f} a second; DataLoader {60 / peer:.0f}; {peer / ours:.1f}×"
    )


if __name__ == "__main__":
    data, model, fastai = sys.argv[1:]
    picture = next(Path(data, "trash/test/glass").iterdir())
    cold(model, picture, fastai)
    warm(vk.load(model), picture)
    with tempfile.TemporaryDirectory() as work:
        os.environ["VISIONKIT_CACHE"] = work
        for noise in (0, 3, 6):
            large_photos(Path(data, "pets/test"), Path(work), noise)
