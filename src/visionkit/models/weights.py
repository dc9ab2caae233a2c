"""Find pretrained weights: in a file or folder of the user's, in the hub's cache, or by download."""

from itertools import product
from pathlib import Path

from visionkit.core.backbone import HubWeights
from visionkit.errors import WeightsError

FILE = "model.safetensors"

# The weights that visionkit chooses by itself are held to one revision and one hash.
MOBILENET_WEIGHTS = HubWeights(
    repository="timm/mobilenetv3_large_100.ra_in1k",
    revision="96f46a1c52932f27492dff66c72378eb99b443a7",
    sha256="f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
)
DINOV2_WEIGHTS = HubWeights(
    repository="timm/vit_small_patch14_dinov2.lvd142m",
    revision="4610ca143709d58a633b6397a74412c2c3842454",
    sha256="04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
)
SIGLIP_WEIGHTS = HubWeights(
    repository="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    part="vision_model.",
    sha256="c8fab9e7f05dc2d1c48f3a6512e4d579d7ec8e92171908fcef02afabe7e86ab0",
)
PINNED = {each.repository: each for each in (MOBILENET_WEIGHTS, DINOV2_WEIGHTS, SIGLIP_WEIGHTS)}


def weights_at_hand(weights: HubWeights, local: Path | None = None) -> Path | None:
    """The safetensors file, if it needs no download. A `local` folder holds it as `NAME.safetensors`."""
    if local is not None:
        path = local / f"{weights.name}.safetensors" if local.is_dir() else local
        return path if path.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    for revision, file in product((weights.revision, "main"), (weights.part + FILE, FILE)):
        if isinstance(cached := try_to_load_from_cache(weights.repository, file, revision=revision), str):
            return Path(cached)
    return None


def weights_file(weights: HubWeights, local: Path | None = None) -> Path:
    # Looking first spares every run a round trip, and a long wait when offline.
    if path := weights_at_hand(weights, local):
        return path
    name, address = weights.name, f"https://huggingface.co/{weights.repository}/resolve/main/{FILE}"
    if local is not None:
        path = local / f"{name}.safetensors" if local.is_dir() else local
        raise WeightsError(f"There are no weights at {path}. Save {address} there.")
    from visionkit.models.download import DownloadError, download

    try:
        return download(weights, FILE)
    except DownloadError as error:
        raise WeightsError(
            f"Can't download the pretrained weights of {name} ({error}).\nWays out:\n"
            "- connect to the internet once, or set HF_ENDPOINT to a mirror of the hub;\n"
            f"- on another machine, save {address} as FOLDER/{name}.safetensors,"
            " and pass --weights FOLDER (weights='FOLDER');\n"
            "- train from scratch, which needs many more pictures: --weights none (weights=None)."
        ) from error
