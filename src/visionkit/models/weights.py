"""Find pretrained weights: in a file or folder of the user's, in the hub's cache, or by download."""

from pathlib import Path

import safetensors
import safetensors.numpy

from visionkit.base.progress import say
from visionkit.errors import ModelError, WeightsError
from visionkit.runtime.onnx_model import Weights

_FILE = "model.safetensors"


def weights_file(repository: str, local: Path | None = None) -> Path:
    """The safetensors file of a hub repository. A `local` folder holds it as `NAME.safetensors`."""
    name = repository.rpartition("/")[2]
    if local is not None:
        path = local / f"{name}.safetensors" if local.is_dir() else local
        if not path.is_file():
            raise WeightsError(f"There are no weights at {path}. Save {_address(repository)} there.")
        return path
    import huggingface_hub

    # Asking the cache first spares every run a round trip, and a long wait when offline.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, _FILE), str):
        return Path(cached)
    say(f"Downloading the pretrained weights of {name}. This happens once.")
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _FILE))
    except Exception as error:  # The hub's client raises its own, its HTTP library's and the system's.
        raise WeightsError(
            f"Can't download the pretrained weights of {name} ({type(error).__name__}).\nWays out:\n"
            "- connect to the internet once, or set HF_ENDPOINT to a mirror of the hub;\n"
            f"- on another machine, save {_address(repository)} as FOLDER/{name}.safetensors,"
            " and pass --weights FOLDER (weights='FOLDER');\n"
            "- train from scratch, which needs many more pictures: --weights none (weights=None)."
        ) from error


def read_weights(path: Path) -> Weights:
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise ModelError(f"{path} is not a whole safetensors file ({error}). Download it again.") from error


def _address(repository: str) -> str:
    return f"https://huggingface.co/{repository}/resolve/main/{_FILE}"
