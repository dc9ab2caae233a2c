"""Which processor trains."""

import os
import platform
import shutil

from visionkit.errors import SettingsError


def choose_device(asked: str | None) -> str:
    """The device asked for, or else CUDA, Apple's MPS or the CPU. A machine with no GPU never imports torch."""
    if asked == "cpu" or (asked in (None, "auto") and not _may_have_a_gpu()):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = next(kind for kind in present if present[kind]) if asked in (None, "auto") else str(asked)
    kind, _, number = device.partition(":")
    if kind == "cuda" and not number:
        number = os.environ.get("LOCAL_RANK", "0")
        device = f"cuda:{number}"
    numbers = map(str, range(torch.cuda.device_count())) if kind == "cuda" else ("", "0")
    if not present.get(kind) or number not in numbers:
        usable = ", ".join(kind for kind in present if present[kind])
        raise SettingsError(f"The device {device!r} is not available. torch can use: {usable}.")
    if kind == "cuda":
        torch.cuda.set_device(device)
    return device


def _may_have_a_gpu() -> bool:
    apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return apple_silicon or any(map(shutil.which, ("nvidia-smi", "rocm-smi")))
