"""A run's checkpoints as folders. A file that the user has put among them stays where it is."""

import json
import re
from contextlib import suppress
from pathlib import Path

from visionkit.base.files import replacing
from visionkit.classifier.folder import CARD_FILE

CHECKPOINTS = "checkpoints"
_NAME = re.compile(r"best|last|(epoch|head)-\d+")


def checkpoints_in(folder: Path) -> list[Path]:
    """In order of name. A model that the user saved there under another name is not one."""
    return sorted(card.parent for card in folder.glob(f"*/{CARD_FILE}") if _NAME.fullmatch(card.parent.name))


def remove_checkpoint(checkpoint: Path) -> None:
    with suppress(OSError):
        for file in reversed(_files(checkpoint)):  # The card first, so that a half-deleted checkpoint is none.
            file.unlink()
        checkpoint.rmdir()


def move_checkpoint(checkpoint: Path, target: Path) -> None:
    for file in _files(checkpoint):
        with replacing(target / file.name) as partial:
            partial.write_bytes(file.read_bytes())
    remove_checkpoint(checkpoint)


def _files(checkpoint: Path) -> list[Path]:
    """Its parts, and then the card that names them."""
    names = []
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        names = list(json.loads((checkpoint / CARD_FILE).read_bytes())["files"].values())
    return [*(file for file in checkpoint.iterdir() if file.name in names), checkpoint / CARD_FILE]
