"""Find the pictures in a folder."""

import os
from collections import deque
from pathlib import Path

from visionkit.data.names import has_picture_suffix, is_junk, split_named
from visionkit.errors import DataError, ImageError

# Never worth opening. Camera raw files are here because they pass for a TIFF of their thumbnail.
_NOT_PICTURES = (".txt", ".csv", ".tsv", ".xml", ".json", ".jsonl", ".mp4", ".mov", ".cr2", ".nef", ".arw", ".dng")


def children(folder: Path | str) -> list[os.DirEntry[str]]:
    """What a folder holds, by name, without junk."""
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if not is_junk(entry.name)), key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(f"Can't list {folder}: {error.strerror}.") from error


def is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in children(folder) if is_folder(entry)]


def picture_names(root: Path) -> list[str]:
    """Every picture under `root`, relative to it, with forward slashes. Links are followed, once."""
    real_root = root.resolve()
    visited = {str(folder) for folder in real_root.parents}
    waiting = deque([("", str(real_root))])
    files: list[tuple[str, str]] = []
    linked_files: list[tuple[str, str]] = []
    while waiting:
        prefix, folder = waiting.popleft()
        if folder in visited:
            continue
        visited.add(folder)
        for entry in children(folder):
            name = prefix + entry.name
            if is_folder(entry):
                real = os.path.realpath(entry)  # Also sees through a Windows junction.
                # Links wait until last, so that a folder is found under its own name.
                (waiting.appendleft if real == entry.path else waiting.append)((f"{name}/", real))
            elif _is_picture(entry):
                if entry.is_symlink():
                    linked_files.append((name, os.path.realpath(entry)))
                else:
                    files.append((name, entry.path))
    if not linked_files:
        return [name for name, _ in files]
    # A file that is linked into a second class stays in both, and is then reported as a conflict.
    first_names: dict[tuple[str, str], str] = {}
    for name, real in files + linked_files:
        first_names.setdefault((_class_folder(name), real), name)
    return list(first_names.values())


def _class_folder(name: str) -> str:
    folders = name.split("/")[:-1]
    return "/".join(folders[: 2 if folders and split_named(folders[0]) else 1])


def _is_picture(entry: os.DirEntry[str]) -> bool:
    if has_picture_suffix(entry.name):
        return entry.is_file(follow_symlinks=False) or entry.is_symlink()
    if entry.name.lower().endswith(_NOT_PICTURES) or not os.path.isfile(entry):  # noqa: PTH113
        return False
    from visionkit.data.decode import picture_size

    try:
        picture_size(entry.path)
    except ImageError:
        return False
    return True
