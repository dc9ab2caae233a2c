"""Copy pictures into a folder for each class."""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import count
from pathlib import Path

from visionkit.base.files import StrPath, replacing
from visionkit.base.outputs import is_inside
from visionkit.data.class_folders import folder_names
from visionkit.data.names import split_named
from visionkit.errors import StorageError

UNFAMILIAR, UNTAGGED = "_unfamiliar", "_untagged"


@lru_cache(maxsize=8)
def class_folders(classes: tuple[str, ...]) -> dict[str, str]:
    """Spelt as the file system takes them, also in a locale that lacks their letters."""
    return {
        name: os.fsdecode(folder.encode()) for name, folder in folder_names(classes, [UNFAMILIAR, UNTAGGED]).items()
    }


def require_apart(target: StrPath, pictures_folder: Path, origin: Path | None, classes: Collection[str]) -> None:
    """Copies inside a dataset would be read as more pictures, and their folders as more classes."""
    for dataset in _datasets(pictures_folder.absolute(), origin, classes):
        if is_inside(target, dataset):
            raise StorageError(
                f"{target} is inside {dataset}, where copies would be mixed up with the pictures. "
                "Sort into a folder outside it."
            )


def copy_picture(picture: Path, folder: Path) -> Path:
    """A taken name gets a number, unless the same picture has it."""
    for number in count(1):
        target = folder / (picture.name if number == 1 else f"{picture.stem} ({number}){picture.suffix}")
        if not os.path.lexists(target):
            with replacing(target, durable=False) as partial:
                shutil.copyfile(picture, partial)
            break
        if target.is_file() and filecmp.cmp(picture, target, shallow=False):
            break
    return target


def _datasets(pictures_folder: Path, origin: Path | None, classes: Collection[str]) -> Iterator[Path]:
    """The folders round these pictures that were given, or that their names show to be datasets."""
    if origin is not None:
        yield origin if origin.is_dir() else pictures_folder
        if "label" in origin.stem.lower() and origin.is_file() and is_inside(pictures_folder, origin.parent):
            yield origin.parent
    if pictures_folder.name in classes:
        pictures_folder = pictures_folder.parent
        yield pictures_folder
    if split_named(pictures_folder.name):
        beside = {split_named(each.name) for each in pictures_folder.parent.glob("*/")}
        if len(beside - {None}) > 1:
            yield pictures_folder.parent
