"""The five example scripts on the nearest real data, beside the default recipe on the same split.

    python benchmarks/workflows.py DATA [NAME...] [--length NAME=N]

"Kernels" is the share of a script's time in torch's forward, backward and optimiser calls, sampled by py-spy.
"Plain" is a PyTorch loop that decodes per item, with the same network and settings; one epoch of it is timed.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch
from processes import measure
from torchvision import transforms as tv

import visionkit as vk

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
KERNELS = ("_call_impl (torch/", "backward (torch/", "step (torch/optim")
IMAGENET = tv.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
GALA_AUGMENT = [tv.RandomAffine(0, scale=(0.8, 1.2), shear=0.2), tv.RandomHorizontalFlip()]
# The network, its transform, the batch size, and whether it uses SGD.
PLAIN = {
    "balcony": ("lenet-wide", [tv.Resize(84), tv.CenterCrop(84), tv.ToTensor(), IMAGENET], 10, True),
    "grey_pets": ("vgg-mini", [tv.Grayscale(), tv.Resize((64, 64)), tv.ToTensor()], 100, False),
    "display_digits": ("lenet5", [tv.Grayscale(), tv.ToTensor()], 128, True),
    "gala": ("mobilenetv2_100", [tv.Resize((224, 224)), *GALA_AUGMENT, tv.ToTensor()], 64, False),
    "colour_pets": ("convnet3", [tv.Resize((64, 64)), tv.ToTensor()], 32, False),
}


def lay_out(name: str, data: Path, folder: Path) -> tuple[Path, vk.ImageDataset, vk.ImageDataset]:
    """The data as the workflow has it, and the two sides that its script uses."""
    if name == "gala":
        return data / "gala", *vk.open_dataset(data / "gala/train.csv").split(0.3, seed=42)
    if name == "colour_pets":
        return data / "pets/train", *vk.open_dataset(data / "pets/train").split(0.2, seed=0)
    if name == "grey_pets":
        shutil.copytree(data / "pets/test", folder, copy_function=shutil.copyfile)
        for sample in vk.open_dataset(data / "pets/train").samples:
            (folder / sample.label).chmod(0o755)
            shutil.copyfile(sample.path, folder / sample.label / f"more-{sample.path.name}")
        return folder, *vk.open_dataset(folder).split(0.1, seed=0)
    if name == "balcony":
        (folder / "image").mkdir(parents=True)
        for side, source in (("train", "pets/train"), ("val", "pets/test")):
            lines = []
            for number, sample in enumerate(vk.open_dataset(data / source).samples):
                shutil.copyfile(sample.path, folder / "image" / f"{side}{number}.jpg")
                lines.append(f"{side}{number}.jpg {int(sample.label == 'dog')}")
            (folder / f"{side}.txt").write_text("\n".join(lines))
        return folder, vk.open_dataset(folder / "train.txt"), vk.open_dataset(folder / "val.txt")
    for side, source in (("train", "digits/train.txt"), ("test", "digits/val.txt")):
        (folder / side).mkdir(parents=True)
        digits = [each for each in vk.open_dataset(data / source).samples if each.label != "N"]
        displays = [digits[start :: len(digits) // 5][:5] for start in range(len(digits) // 5)]
        for number, sample in enumerate(each for display in displays for each in display):
            shutil.copyfile(sample.path, folder / side / f"{number}.jpg")
        lines = [f"old.jpg {''.join(each.label for each in display)}" for display in displays]
        (folder / side / "labels.txt").write_text("\n".join(lines))
    sides = (vk.open_dataset(folder / side / "labels.txt", format="display-digits") for side in ("train", "test"))
    return folder, *sides


def plain_epoch(name: str, train: vk.ImageDataset, val: vk.ImageDataset) -> float:
    """Seconds for an epoch with its validation. A long one is scaled up from its first ten batches."""
    network, steps, size, sgd = PLAIN[name]
    train, val = (side.with_transform(tv.Compose(steps)) for side in (train, val))
    shape, frozen = tuple(train[0][0].shape), name == "gala"
    module = vk.create_model(network, num_classes=len(train.classes), input_shape=shape, freeze=frozen)
    optimizer = (torch.optim.SGD if sgd else torch.optim.Adam)(module.parameters(), lr=0.001)
    seconds = 0.0
    for side in (train, val):
        module.train(side is train and not frozen)
        start, seen = time.perf_counter(), 0
        for inputs, labels in torch.utils.data.DataLoader(side, size, shuffle=True):
            with torch.set_grad_enabled(side is train):
                loss = torch.nn.functional.cross_entropy(module(inputs), labels)
            if side is train:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            seen += len(labels)
            if frozen and seen >= 10 * size:
                break
        oversampled = frozen and side is train
        pictures = max(side.class_counts.values()) * len(side.classes) if oversampled else len(side)
        seconds += (time.perf_counter() - start) * pictures / seen
    return seconds


def share_in(profile: Path, marks: tuple[str, ...], within: str = "") -> float:
    stacks = [line.rpartition(" ") for line in profile.read_text().splitlines() if "<module>" in line]
    stacks = [(stack, int(count)) for stack, _, count in stacks if within in stack]
    return sum(count for stack, count in stacks if any(mark in stack for mark in marks)) / sum(n for _, n in stacks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", default=list(PLAIN))
    parser.add_argument("--length", nargs="*", default=[], help="epochs or steps, in place of the tutorial's")
    options = parser.parse_args()
    lengths = dict(each.split("=") for each in options.length)
    for name in options.names:
        with tempfile.TemporaryDirectory() as work:
            os.chdir(work)
            os.environ["VISIONKIT_CACHE"] = f"{work}/cache"
            folder, train, val = lay_out(name, options.data, Path(work, "data"))
            spy = ["py-spy", "record", "-r", 10, "--idle", "--nonblocking", "-f", "raw", "-o", "profile", "--"]
            script = measure(*spy, sys.executable, EXAMPLES / f"{name}.py", folder, *lengths.get(name, "").split())
            accuracy = next(line for line in script.output.splitlines() if "accuracy" in line)
            loop = "run (visionkit/training/loop.py"
            kernels, in_loop = share_in(Path("profile"), KERNELS), share_in(Path("profile"), (loop,))
            print(f"{name}: {accuracy} in {script.seconds:.0f} s, of which epochs {in_loop * script.seconds:.1f} s")
            print(
                f"  kernels: {kernels:.0%} of the script, {share_in(Path('profile'), KERNELS, loop):.0%} of its epochs"
            )
            print(f"  plain: {plain_epoch(name, train, val):.2f} s an epoch")
            start = time.perf_counter()
            model = vk.Trainer(quiet=True).fit(train)
            seconds = time.perf_counter() - start
            print(f"  default recipe: {model.evaluate(val).accuracy:.1%} in {seconds:.0f} s", flush=True)
