"""Which processor trains."""

import os
import platform
import shutil

from visionkit.base.process_group import current_processes, processes_on_this_machine
from visionkit.base.progress import say
from visionkit.errors import SettingsError


def choose_device(asked: str | None) -> str:
    """The device asked for, or else CUDA, Apple's MPS or the CPU. A machine with no GPU never imports torch.

    Under `torchrun` every process must call this, and all get the same kind of device.
    """
    if asked == "cpu":
        return "cpu"
    left_open = asked in (None, "auto")
    device = _present_device() if left_open else str(asked)
    if device == "cuda":
        device = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    found = current_processes().gather((device.partition(":")[0], _obstacle(device, numbered=device == asked)))
    obstacle = next((reason for _, reason in found if reason), None)
    if not obstacle and len(set(found)) > 1:
        obstacle = "The machines have different kinds of device."
    if obstacle and not left_open:
        raise SettingsError(f"The device {asked!r} is not available. {obstacle} Leave the device out, or choose cpu.")
    if obstacle:
        say(f"Using the CPU. {obstacle}")
        return "cpu"
    if device.startswith("cuda"):
        import torch

        torch.cuda.set_device(device)
    return device


def _present_device() -> str:
    if not _may_have_a_gpu():
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def _obstacle(device: str, *, numbered: bool) -> str | None:
    """Why this process can't train on the device, if it can't."""
    if device == "cpu":
        return None
    import torch

    kind, _, number = device.partition(":")
    sharing = processes_on_this_machine()
    if kind == "cuda":
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    else:
        count = int(kind == "mps" and torch.backends.mps.is_available())
    if count and kind == "mps" and max(sharing, current_processes().size) > 1:
        return "Processes can't exchange tensors on MPS."
    if count and sharing > (1 if numbered else count):
        return f"Each of the {sharing} processes on a machine needs a GPU of its own."
    if int(number or 0) >= count:
        return f"torch finds {count} of its kind."
    try:
        _try_an_operation(device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        return f"This build of torch can't run on {device} ({cause}); pytorch.org has builds for other cards."
    return None


def _try_an_operation(device: str) -> None:
    """torch calls a card available even if its build has no code for it."""
    import torch

    torch.ones(1, device=device).add(1).item()


def _may_have_a_gpu() -> bool:
    apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return apple_silicon or any(map(shutil.which, ("nvidia-smi", "rocm-smi")))
