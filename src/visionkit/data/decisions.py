"""The decisions file: which pictures the user keeps, drops or relabels. No picture is touched."""

import filecmp
import json
import os
import re
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from visionkit.base.files import StrPath
from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.core.label_format import LabelSource
from visionkit.core.samples import Sample
from visionkit.data.archives import ZIP_ERRORS, LimitedArchive
from visionkit.data.names import composed, split_mentioned
from visionkit.data.resolve import Folder
from visionkit.errors import DataError

DECISIONS_FILE = "visionkit-decisions.json"
FORMAT = 1
TAGS_FORMAT = 2
"""Only for a file in which a decision has `labels`, so that older versions can read all others."""
ACTIONS = ("keep", "drop", "relabel")
# A browser or a file manager numbers a second file, dates it or calls it a copy, and may add `.txt`.
_AS_SAVED = re.compile(r"(?i)visionkit-decisions([\W\d_TZ]|copy|副本)*\.json(\.\d+| ?\(\d+\))?(\.txt|\.json)?")
_LEVELS_UP = 3


@dataclass(frozen=True, kw_only=True)
class Decision:
    action: str
    label: str | None = None
    labels: tuple[str, ...] | None = None
    """In place of `label`: all of the picture's tags, sorted."""


class Decided(NamedTuple):
    samples: list[Sample]
    kept: list[str]
    """The names that were marked keep."""
    file: Path | None
    """The data's own decisions file, unless it has the usual name and place."""


def read_decisions(path: Path) -> dict[str, Decision]:
    """Each picture's name with its decision."""
    try:
        content = json.loads(LabelSource(path=path).text())
        if content["format"] not in (FORMAT, TAGS_FORMAT):
            raise DataError(
                f"{path} has format {content['format']!r}, not {FORMAT} or {TAGS_FORMAT}. Upgrade visionkit."
            )
        return {composed(each["name"]): _decision(path, each) for each in content["decisions"]}
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DataError(
            f"{path} is not a decisions file ({error!r}). Save it again from the page of `visionkit check`."
        ) from error


def decided(
    samples: list[Sample], decisions: StrPath | Literal[False] | None, origin: Path | None, source: LabelSource | None
) -> Decided:
    """Apply a named file, or else those in and around the data. `source` is `origin`, located.

    A file that was not named may be meant for other data, so it is no error if it names none of these pictures.
    """
    file: Path | None
    if decisions:
        file = Path(decisions).expanduser().absolute()
        chosen = _from_named(file, samples, source)
    elif decisions is None and origin and source:
        file, chosen = _from_nearby(samples, origin.absolute(), source)
    else:
        return Decided(samples, [], None)
    result = []
    has_tags = any(sample.tags is not None for sample in samples)
    for at, sample in enumerate(samples):
        decision = chosen.get(at)
        if decision is None or decision.action == "keep":
            result.append(sample)
        elif decision.action == "relabel":
            result.append(_relabelled(sample, decision, has_tags))
    return Decided(result, [samples[at].name for at, each in chosen.items() if each.action == "keep"], file)


def _relabelled(sample: Sample, decision: Decision, has_tags: bool) -> Sample:
    labels = decision.labels or ((decision.label,) if decision.label else ())
    if has_tags:
        return replace(sample, tags=labels)
    if len(labels) != 1:
        raise DataError(
            f"A decision gives {sample.name} the tags {list(labels)}, but each picture here has one class. "
            "If the labels are tags, say so with tag_separator= (--tag-separator)."
        )
    return replace(sample, label=labels[0])


def _from_named(file: Path, samples: list[Sample], source: LabelSource | None) -> dict[int, Decision]:
    by_name = read_decisions(file)
    above = _and_above(_home(source.path)) if source else []
    chosen = _meant(file, by_name, samples, [file.parent, *above], as_listed=True)
    # It may be about another split of the same set.
    of_this_set = any(Folder(folder).files(name) for folder in above[1:] for name in islice(by_name, 10) if "/" in name)
    if by_name and not chosen and not of_this_set:
        raise DataError(f"{file} is for other data: none of its pictures, such as {min(by_name)!r}, is here.")
    return _announced(file, chosen)


def _from_nearby(samples: list[Sample], origin: Path, source: LabelSource) -> tuple[Path | None, dict[int, Decision]]:
    """The decisions from each folder around the data, and the data's own file if a browser renamed it."""
    archive = next(
        (each for each in (origin, *origin.parents) if each.is_file() and each.suffix.lower() == ".zip"), None
    )
    home, unpacked = _home(archive or origin), _and_above(_home(source.path)) if archive else []
    tops = {way[:depth] for sample in samples for way in [tuple(sample.name.split("/")[:-1])] for depth in (1, 2)}
    below = [home.joinpath(*way) for way in sorted(tops) if way and not archive and way[0] not in ("", "..")]
    own = None
    chosen: dict[int, Decision] = {}
    for folder in [*reversed(_and_above(home)), *below]:
        versions: dict[Path, dict[int, Decision]] = {}
        for file in _files_in(folder):
            at_home = folder == home
            found = _meant(
                file, read_decisions(file), samples, [folder, *(unpacked if at_home else [])], as_listed=at_home
            )
            if found and at_home and (rival := _namesake([samples[at].name for at in found], source.images, archive)):
                say(f"{file} is not applied: it could also mean {rival}. To apply it, give decisions= (--decisions).")
            elif found:
                versions[file] = found
        if not versions:
            continue
        newest = max(versions, key=lambda file: file.stat().st_mtime)
        if any(each != versions[newest] for each in versions.values()):
            raise DataError(
                f"{folder} has decisions files that differ: {some_of(file.name for file in versions)}. The newest is "
                f"{newest.name}. Keep only the one that you mean, or name it with decisions= (--decisions)."
            )
        chosen |= _announced(newest, versions[newest])
        if folder == home and home / DECISIONS_FILE not in versions:
            own = newest
    return own, chosen


def _meant(
    file: Path, by_name: dict[str, Decision], samples: list[Sample], roots: list[Path], *, as_listed: bool
) -> dict[int, Decision]:
    """The decision for each position that the file names: as the picture is listed, or by its path from a root."""
    prefixes = [composed(root.resolve().as_posix()).rstrip("/") + "/" for root in roots]
    prefixes += [composed(Path(os.path.normpath(root)).as_posix()).rstrip("/") + "/" for root in roots]
    endings = {name.rpartition("/")[2] for name in by_name}
    chosen = {}
    for at, sample in enumerate(samples):
        names = [composed(sample.name)] if as_listed else []
        if sample.path and composed(sample.path.name) in endings:
            path = composed(Path(os.path.normpath(sample.path)).as_posix())
            names += (path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix))
        if name := next(
            (each for each in names if each in by_name and not _is_other(file.parent / each, sample)), None
        ):
            chosen[at] = by_name[name]
    return chosen


def _is_other(beside: Path, sample: Sample) -> bool:
    """Whether the name belongs to a different picture, beside the decisions file."""
    with suppress(OSError, ValueError):
        return bool(sample.path and beside.is_file() and not filecmp.cmp(beside, sample.path, shallow=False))
    return False


def _announced(file: Path, chosen: dict[int, Decision]) -> dict[int, Decision]:
    done = Counter(decision.action for decision in chosen.values())
    say(f"Applied {file}: {done['drop']:,} dropped, {done['relabel']:,} relabelled, {done['keep']:,} kept.")
    return chosen


def _home(path: Path) -> Path:
    return Path(os.path.normpath(path if path.is_dir() else path.parent))


def _and_above(folder: Path) -> list[Path]:
    return [folder, *folder.parents[:_LEVELS_UP]]


def _files_in(folder: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        return sorted(folder / name for name in os.listdir(folder) if _AS_SAVED.fullmatch(name))  # noqa: PTH208
    return []


def _namesake(names: list[str], images: Path | None, archive: Path | None) -> Path | None:
    """Another picture that the names could mean, as `test/1.jpg` is to `train/1.jpg`, or the zip that has it."""
    for folder in Folder(images.parent).subfolders() if images else []:
        if folder.path != images and all(map(folder.files, names)):
            return folder.files(names[0])[0]
    for other in sorted(archive.parent.glob("*.zip")) if archive else []:
        if other != archive and split_mentioned(other.stem):
            with (
                suppress(OSError, DataError, *ZIP_ERRORS),
                LimitedArchive(other) as file,
                zipfile.ZipFile(file) as zipped,
            ):
                members = {each for name in zipped.namelist() for each in (name, name.partition("/")[2])}
                if members.issuperset(names):
                    return other
    return None


def _decision(path: Path, record: dict[str, Any]) -> Decision:
    name, action, label = record["name"], record["action"], record.get("label")
    if action not in ACTIONS:
        raise DataError(f"{path}: the action for {name!r} is {action!r}. Write keep, drop or relabel.")
    if action != "relabel":
        return Decision(action=action)
    if (labels := record.get("labels")) is not None:
        if not isinstance(labels, list) or not all(isinstance(tag, str) and tag for tag in labels):
            raise DataError(f"{path}: {name!r} needs its new tags as a list of text, not {labels!r}.")
        return Decision(action=action, labels=tuple(sorted(set(map(composed, labels)))))
    if not isinstance(label, str) or not label:
        raise DataError(f"{path}: {name!r} needs its new label as text, not {label!r}.")
    return Decision(action=action, label=composed(label))
