"""The one path resolver: from a name as someone listed it to the file on the disk."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from visionkit.base.text import some_of
from visionkit.core.label_format import LabelSource
from visionkit.data.names import composed, folded, has_picture_suffix, is_junk, split_named, without_suffix
from visionkit.data.walk import is_folder
from visionkit.errors import DataError

_PROBES = 200
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
# Label Studio puts a random prefix on an upload, and gives a local file as an address.
_LABEL_STUDIO = re.compile(r".*/data/(?:upload/\d+/[0-9a-f]{8}-(?P<upload>[^/]+)|local-files/\?d=(?P<local>.+))")
_PICTURE_FOLDER = re.compile(r"(?i)image|img|photo|pic|图|画像")


def is_served(name: str) -> bool:
    """Whether a name is the address under which a labelling tool showed the picture."""
    return bool(_LABEL_STUDIO.fullmatch(name))


class Folder:
    """A folder's names, listed once: a million rows then cost no million questions to the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._inner: dict[str, list[Folder]] = {}

    @cached_property
    def _entries(self) -> dict[str, bool]:
        """Whether each name is a folder."""
        with suppress(OSError), os.scandir(self.path) as entries:
            return {entry.name: is_folder(entry) for entry in entries}
        return {}

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self._entries:
            spellings[folded(name)].append(name)
            if has_picture_suffix(name):
                spellings[folded(without_suffix(name))].append(name)
        return spellings

    @cached_property
    def as_uploaded(self) -> dict[str, list[Path]]:
        """The files by the names that a web form leaves of theirs."""
        files = defaultdict(list)
        for name in self._entries:
            files[folded(re.sub(r"[^-\w.]", "", composed(name).strip().replace(" ", "_")))].append(self.path / name)
        return dict(files)

    def _fitting(self, name: str, *, folders: bool) -> list[str]:
        if self._entries.get(name) is folders:
            return [name]
        names = [each for each in self._spellings.get(folded(name), ()) if self._entries[each] is folders]
        if len(names) > 1:
            return sorted([each for each in names if without_suffix(each) == name] or names)
        return names

    def folders(self, way: str) -> "list[Folder]":
        """The folders that a relative path may mean."""
        if way not in self._inner:
            first, *rest = way.split("/")
            if rest:
                found = self.folders(first)
                for part in rest:
                    found = [inner for folder in found for inner in folder.folders(part)]
            elif first in ("", "."):
                found = [self]
            elif first == "..":
                found = [Folder(self.path.resolve().parent)]
            else:
                found = [Folder(self.path / name) for name in self._fitting(first, folders=True)]
            self._inner[way] = found
        return self._inner[way]

    def subfolders(self) -> "list[Folder]":
        names = sorted(name for name, folder in self._entries.items() if folder and not is_junk(name))
        return [self.folders(name)[0] for name in names]

    def files(self, name: str) -> list[Path]:
        """The files that a relative path may mean."""
        way, _, last = name.rpartition("/")
        return [folder.path / each for folder in self.folders(way) for each in folder._fitting(last, folders=False)]


class Resolver:
    """Finds the pictures that one source lists, whatever the working directory.

    Args:
        source: The label file or folder.
        split: The part of a dataset that the source is known to be. It settles a choice of folders.
    """

    def __init__(self, source: LabelSource, split: str | None = None) -> None:
        self._source, self._split = source, split
        home = source.images or (source.path if source.path.is_dir() else source.path.parent)
        self._home = Folder(home)
        self._absolute: dict[str, Folder] = {}
        self.folders = [self._home]

    @cached_property
    def _below(self) -> list[Folder]:
        """The home folder, and two levels under it."""
        inside = self._home.subfolders()
        return [self._home, *inside, *(inner for folder in inside for inner in folder.subfolders())]

    @cached_property
    def _above(self) -> list[Folder]:
        """For a label file in a folder of its own: the folders above, and picture folders beside it."""
        if self._source.images:
            return []
        parent = self._home.folders("..")[0]
        beside = [folder for folder in parent.subfolders() if _PICTURE_FOLDER.search(folder.path.name)]
        return [parent, *beside, *parent.folders(".."), *parent.folders("../..")]

    def exists(self, name: str) -> bool:
        """Whether a name fits a file in any place where the pictures may be."""
        return any(self._files(folder, name) for folder in (*self._below, *self._above))

    def choose_folder(self, names: Sequence[str]) -> None:
        """Decide, from a spread of the names, which folder they are relative to."""
        probes = set(names[:: len(names) // _PROBES + 1])

        def found_in(folder: Folder) -> set[str]:
            return {name for name in probes if self._files(folder, name)}

        if len(found_in(self._home)) * 4 >= len(probes) * 3:
            return
        for places in (self._below, self._above):
            if hits := {folder: found for folder in places if (found := found_in(folder))}:
                break
        else:
            return
        best = max(hits, key=lambda folder: len(hits[folder]))
        rivals = [folder for folder in hits if len(hits[folder] & hits[best]) * 2 > len(hits[best])]
        if best is self._home:
            rivals = [best]
        elif self._split:
            rivals = [folder for folder in rivals if split_named(folder.path.name) == self._split] or rivals
        if len({folder.path.resolve() for folder in rivals}) > 1:
            raise DataError(
                f"{self._source.path}: its pictures could be in {some_of(folder.path for folder in rivals)}. "
                "Choose the folder with images= (--images)."
            )
        self.folders = rivals[:1]
        if len(hits[best]) * 4 < len(set().union(*hits.values())) * 3:
            # The pictures are spread over several folders, such as part1/ and part2/.
            self.folders = [folder for folder in places if folder in hits or folder.path.parent == best.path.parent]

    def find(self, name: str) -> list[Path]:
        """The files that fit a name: one, unless it is missing or ambiguous."""
        if len(self.folders) == 1:
            return self._files(self.folders[0], name)
        return sorted({file for folder in self.folders for file in self._files(folder, name)})

    def _files(self, folder: Folder, name: str) -> list[Path]:
        name = name.replace("\\", "/")
        if "\0" in name:
            return []
        if served := _LABEL_STUDIO.fullmatch(name):
            if served["upload"]:
                as_exported = folder.files(unquote(name.rpartition("/")[2]))
                return as_exported or folder.as_uploaded.get(folded(unquote(served["upload"])), [])
            name = "/" + unquote(served["local"]).replace("\\", "/").replace("\0", "")
        if not _ABSOLUTE.match(name):
            return folder.files(name)
        way, _, last = name.rpartition("/")
        if way not in self._absolute:
            self._absolute[way] = Folder(Path(way + "/"))
        found = self._absolute[way].files(last)
        # A path from another computer: its longest ending that exists here.
        while not found and "/" in name:
            name = name.partition("/")[2]
            found = folder.files(name)
        return found
