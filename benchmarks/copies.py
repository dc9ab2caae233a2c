"""How well and how fast copies are found.

    python benchmarks/copies.py planted PETS [--cleanvision PYTHON]
    python benchmarks/copies.py growth FASHION_MNIST

`planted` adds 200 resized or re-encoded copies to the pictures under PETS. PYTHON is an interpreter that
has cleanvision. `growth` takes the folder of Fashion-MNIST's idx files.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

import visionkit as vk
from visionkit.data.reading import read_pictures

PLANTED = 200
CLEANVISION = """
import json, sys, time
from cleanvision import Imagelab

if __name__ == "__main__":
    start = time.perf_counter()
    lab = Imagelab(data_path=sys.argv[1])
    lab.find_issues({"exact_duplicates": {}, "near_duplicates": {}})
    sets = lab.info["exact_duplicates"]["sets"] + lab.info["near_duplicates"]["sets"]
    print("\\n" + json.dumps([sets, time.perf_counter() - start]))
"""


def plant(source: Path, folder: Path, seed: int) -> set[frozenset[str]]:
    """A third of the copies are re-encoded, a third resized, and a third squashed to a square."""
    rng = random.Random(seed)
    paths = [sample.path for sample in vk.open_dataset(source, format="unlabelled").samples]
    for number, path in enumerate(paths):
        shutil.copy(path, folder / f"{number}{path.suffix}")
    pairs = set()
    for turn, number in enumerate(rng.sample(range(len(paths)), PLANTED)):
        image = vk.load_image(paths[number])
        scale = rng.uniform(0.25, 1.5)
        size = [image.size, (round(image.width * scale), round(image.height * scale)), (224, 224)][turn % 3]
        method = rng.choice([Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
        name = f"copy-{number}{rng.choice(['.jpg', '.jpg', '.webp', '.png'])}"
        image.resize(size, method).save(folder / name, quality=rng.randint(30, 90))
        pairs.add(frozenset([name, f"{number}{paths[number].suffix}"]))
    return pairs


def find_copies(folder: Path) -> tuple[list[list[str]], float, float]:
    """The sets of copies, the seconds to list and read, and the seconds to match."""
    start = time.perf_counter()
    pictures = read_pictures(vk.open_dataset(folder, format="unlabelled"))
    read = time.perf_counter()
    sets = defaultdict(list)
    for sample, group in zip(pictures.dataset.samples, pictures.copies, strict=True):
        sets[group].append(sample.name)
    return list(sets.values()), read - start, time.perf_counter() - read


def score(tool: str, sets: list[list[str]], seconds: float, planted: set[frozenset[str]]) -> None:
    found = {frozenset(Path(name).name for name in pair) for each in sets for pair in combinations(each, 2)}
    print(f"{tool}: {len(found & planted)} of {PLANTED} found, {len(found - planted)} false, {seconds:.1f} s")


def planted(arguments: argparse.Namespace, folder: Path) -> None:
    pairs = plant(arguments.data, folder, arguments.seed)
    print(f"{len(list(folder.iterdir())):,} pictures")
    sets, reading, matching = find_copies(folder)
    score("visionkit", sets, reading + matching, pairs)
    if arguments.cleanvision:
        output = subprocess.check_output([arguments.cleanvision, "-c", CLEANVISION, folder], text=True)
        score("cleanvision", *json.loads(output.splitlines()[-1]), pairs)


def growth(arguments: argparse.Namespace, folder: Path) -> None:
    files = sorted(arguments.data.glob("*-images-idx3-ubyte.gz"))
    content = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
    pixels = np.frombuffer(content, np.uint8).reshape(-1, 28, 28)
    for count in (7_000, 70_000):
        part = folder / str(count)
        part.mkdir()
        for number in range(count):
            Image.fromarray(pixels[number]).save(part / f"{number}.png", compress_level=1)
        os.environ["VISIONKIT_CACHE"] = str(folder / f"cache-{count}")
        sets, reading, matching = find_copies(part)
        print(f"{count:,} pictures: read {reading:.2f} s, match {matching:.2f} s, {count - len(sets)} copies")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["planted", "growth"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cleanvision", metavar="PYTHON")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["VISIONKIT_CACHE"] = cache
        {"planted": planted, "growth": growth}[arguments.mode](arguments, Path(folder))
