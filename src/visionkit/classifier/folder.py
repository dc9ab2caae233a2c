"""The model folder on disk.

`visionkit.json` names the other files, which are named by their content. It is replaced last, so at any moment
the folder holds the whole old model or the whole new one.
"""

import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from visionkit.base import outputs
from visionkit.base.files import PARTIAL_SUFFIX, write_file
from visionkit.base.text import some_of
from visionkit.classifier.card import Card
from visionkit.errors import ModelError, StorageError
from visionkit.pages.report import TRAINING_REPORT
from visionkit.runtime.onnx_model import Weights

FORMAT_VERSION = 2
CARD_FILE = "visionkit.json"
RUN_FILE = "run.json"
REPORT_FILE = "report.html"
_PART = re.compile(r"[a-z]+-([0-9a-f]{8})\.(?:onnx|safetensors)")
_PARTIAL = re.compile(rf"\.[0-9a-f]{{32}}{re.escape(PARTIAL_SUFFIX)}")
_LEFT_BY_A_FILE_MANAGER = {".DS_Store", "Thumbs.db", "desktop.ini"}

Parts = Mapping[str, bytes | Weights]
"""By role: the ONNX graph as bytes, and sets of arrays."""


def require_free(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder that holds anything of value, unless asked to write there. Even then only a model is replaced."""
    outputs.require_writable(folder)
    if (folder / CARD_FILE).exists() and not _is_card(folder / CARD_FILE):
        raise StorageError(f"{folder / CARD_FILE} is not a model's file. Choose another folder, or move it away.")
    if overwrite or not folder.exists():
        return
    advice = "Choose another folder, or pass --overwrite (overwrite=True)."
    if (folder / CARD_FILE).exists():
        raise StorageError(f"{folder} already holds a model. {advice}")
    if others := [path.name for path in folder.iterdir() if not _is_litter(path)]:
        raise StorageError(f"{folder} is not empty: it holds {some_of(others, 3)}. {advice}")


def write_folder(folder: Path, card: Card, parts: Parts) -> None:
    names = {}
    for role, part in parts.items():
        content = part if isinstance(part, bytes) else safetensors.numpy.save(dict(part))
        names[role] = f"{role}-{zlib.crc32(content):08x}.{'onnx' if part is content else 'safetensors'}"
        write_file(folder / names[role], content)
    description = {"format_version": _least_format(card, parts), "files": names} | card.to_dict()
    write_file(folder / CARD_FILE, json.dumps(description, indent=1))
    for path in folder.iterdir():
        if path.name not in names.values() and _is_ours(path):
            with suppress(OSError):
                path.unlink()


def _least_format(card: Card, parts: Parts) -> int:
    """A reader of format 1 must refuse a model that it would answer differently with."""
    softens = "softening" in set(parts.get("familiarity", {}))
    return 2 if card.needs_thresholds or card.loader_takes_pictures or softens else 1


def remove_report(folder: Path) -> None:
    """A training report describes the model that was there before. Any other file of its name stays."""
    if outputs.is_replaceable(folder / REPORT_FILE, TRAINING_REPORT):
        (folder / REPORT_FILE).unlink()


def read_folder(folder: Path, roles: set[str]) -> tuple[Card, dict[str, Any]]:
    """The card, and those parts with these roles that the model has."""
    if not (folder / CARD_FILE).is_file():
        raise ModelError(_not_a_model(folder))
    try:
        description = json.loads(_read_inside(folder, CARD_FILE))
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise ModelError(
                f"{folder} was saved by a newer visionkit, in format {version}; this one reads up to "
                f"format {FORMAT_VERSION}. Upgrade visionkit."
            )
        files = description["files"]
        wanted = (roles & set(files)) | {"graph", "weights"}
        return Card.from_dict(description), {role: _read_part(folder, files[role]) for role in wanted}
    except (OSError, ValueError, KeyError, TypeError, RecursionError, safetensors.SafetensorError) as error:
        cause = f"{CARD_FILE} lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(f"The model in {folder} is damaged: {cause}. Copy it again, or train again.") from error


def _read_part(folder: Path, name: str) -> bytes | Weights:
    if not (named := _PART.fullmatch(name)):
        raise ValueError(f"{name!r} is not the name of a model's file")
    content = _read_inside(folder, name)
    if zlib.crc32(content) != int(named[1], 16):
        raise ValueError(f"{name} doesn't match its checksum")
    return content if name.endswith(".onnx") else safetensors.numpy.load(content)


def _read_inside(folder: Path, name: str) -> bytes:
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{name} is a link that leads out of the folder")
    if not path.is_file():
        raise ValueError(f"{name} is missing")
    return path.read_bytes()


def _is_card(path: Path) -> bool:
    """It may be damaged or cut short."""
    with suppress(OSError):
        content = path.read_bytes()
        return not content or (b'"format_version"' in content and b'"files"' in content)
    return False


def _is_ours(path: Path) -> bool:
    """The checksum tells a model's file from the user's own `model-20240131.onnx`."""
    if named := _PART.fullmatch(path.name):
        with suppress(OSError):
            return zlib.crc32(path.read_bytes()) == int(named[1], 16)
    return bool(_PARTIAL.fullmatch(path.name))


def _is_litter(path: Path) -> bool:
    return path.name in _LEFT_BY_A_FILE_MANAGER or _is_ours(path)


def _not_a_model(folder: Path) -> str:
    if (folder / RUN_FILE).is_file():
        return f"Training in {folder} didn't finish. Run the same command again with --resume (resume=True)."
    found = f"It has no {CARD_FILE}" if folder.is_dir() else "There is no such folder"
    return f"{folder} is not a model. {found}. Give the folder that `train --out` or `save` made."
