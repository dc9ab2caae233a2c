"""A backbone is converted once, and kept beside its weights. Later runs import no torch."""

import hashlib
import inspect
import zipfile
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from visionkit.base.files import cache_folder, replacing
from visionkit.base.progress import say
from visionkit.core.backbone import Backbone
from visionkit.errors import StorageError
from visionkit.models.weights import weights_at_hand, weights_file
from visionkit.plugins.registry import Provided, installed
from visionkit.runtime.onnx_model import OnnxModel

# Raise this whenever conversion or a built-in backbone gives other features.
CONVERSION_VERSION = 3
_GRAPH = "graph:"


def converted(backbone: Backbone, local: Path | None = None) -> OnnxModel:
    """`local` is the user's own file or folder of weights."""
    backbone, weights = _as_stored(backbone), weights_file(backbone.weights, local) if backbone.weights else None
    places = _places(backbone, weights)
    for path in places:
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return _read(path, path.stat().st_mtime_ns)
    if places:
        say(f"Preparing {backbone.name} to run without torch. This happens once.")
    from visionkit.backbones.conversion import convert

    model = convert(backbone, weights)
    arrays = {_GRAPH: np.frombuffer(model.graph, np.uint8), **model.weights}
    for path in places:
        with suppress(StorageError):
            with replacing(path, durable=False) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
            break
    return model


def is_converted(backbone: Backbone, local: Path | None) -> bool:
    """Whether `converted` would return at once. This downloads nothing."""
    weights = weights_at_hand(backbone.weights, local) if backbone.weights else None
    return any(map(Path.is_file, _places(_as_stored(backbone), weights)))


@lru_cache(3)
def _read(path: Path, changed: int) -> OnnxModel:
    with np.load(path) as stored:
        return OnnxModel(stored[_GRAPH].tobytes(), {name: stored[name] for name in stored if name != _GRAPH})


def _provided(backbone: Backbone) -> Provided[Backbone] | None:
    known = installed().all(Backbone)
    return next(
        (each for each in known if (each.record.name, each.record.build) == (backbone.name, backbone.build)), None
    )


def _as_stored(backbone: Backbone) -> Backbone:
    """One graph serves every size of a backbone with a stride, and must not depend on which was asked for first."""
    provided = _provided(backbone)
    return provided.record if provided and backbone.stride else backbone


def _places(backbone: Backbone, weights: Path | None) -> list[Path]:
    """The cache serves where the weights' folder is read-only, or unknown. The name changes with the graph."""
    provider = _provided(backbone)
    identity: list[object] = [CONVERSION_VERSION, backbone.name, backbone.preset]
    if provider and not provider.built_in:
        with suppress(TypeError, OSError, ImportError):
            identity += [version(provider.provider), Path(inspect.getfile(backbone.build)).read_bytes()]
    elif not provider and not backbone.name.startswith("timm:"):
        return []  # A record made in a script may build anything, from one run to the next.
    folders = [cache_folder() / "rows" / "backbones"]
    if weights:
        identity += [weights.stat().st_size, weights.stat().st_mtime_ns]
        folders.insert(0, weights.resolve().parent / ".visionkit")
    return [folder / f"{hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]}.npz" for folder in folders]
