"""The decisions file: which pictures the user keeps, drops or relabels. No picture is touched."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from visionkit.base.files import StrPath
from visionkit.base.progress import say
from visionkit.core.label_format import LabelSource
from visionkit.core.samples import Sample
from visionkit.data.names import composed
from visionkit.data.resolve import Folder
from visionkit.errors import DataError

DECISIONS_FILE = "visionkit-decisions.json"
FORMAT = 1
ACTIONS = ("keep", "drop", "relabel")


@dataclass(frozen=True, kw_only=True)
class Decision:
    action: str
    label: str | None = None


def read_decisions(path: Path) -> dict[str, Decision]:
    """Each picture's name with its decision."""
    try:
        content = json.loads(LabelSource(path=path).text())
        if content["format"] != FORMAT:
            raise DataError(f"{path} has format {content['format']!r}, not {FORMAT}. Upgrade visionkit.")
        return {composed(each["name"]): _decision(path, each) for each in content["decisions"]}
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DataError(
            f"{path} is not a decisions file ({error!r}). Save it again from the page of `visionkit check`."
        ) from error


def decided(
    samples: list[Sample], decisions: StrPath | Literal[False] | None, origin: Path | None, images: Path | None
) -> tuple[list[Sample], list[str]]:
    """The samples after the decisions, and the names that were marked keep.

    Without `decisions`, the file in or beside `origin` is used. It may be meant for another label file
    in that folder, so it is no error if it names none of these pictures.
    """
    path = Path(decisions) if decisions else _beside(origin) if decisions is None and origin else None
    if path is None:
        return samples, []
    by_name = read_decisions(path)
    named = {sample.name: by_name[key] for sample in samples if (key := composed(sample.name)) in by_name}
    if not named:
        if decisions and by_name:
            raise DataError(f"{path} is for other data: none of its pictures, such as {min(by_name)!r}, is here.")
        return samples, []
    if not decisions and images and (rival := _namesake(images, list(named))):
        say(f"{path} is not applied: it could also mean {rival}. To apply it, give decisions= (--decisions).")
        return samples, []
    done = Counter(decision.action for decision in named.values())
    say(f"Applied {path}: {done['drop']:,} dropped, {done['relabel']:,} relabelled, {done['keep']:,} kept.")
    result = []
    for sample in samples:
        decision = named.get(sample.name)
        if decision is None or decision.action == "keep":
            result.append(sample)
        elif decision.action == "relabel":
            result.append(replace(sample, label=decision.label))
    return result, [name for name, decision in named.items() if decision.action == "keep"]


def _beside(origin: Path) -> Path | None:
    path = (origin if origin.is_dir() else origin.parent) / DECISIONS_FILE
    return path if path.is_file() else None


def _namesake(images: Path, names: list[str]) -> Path | None:
    """Another picture that the names could mean, as `test/1.jpg` is to `train/1.jpg`."""
    for folder in Folder(images.parent).subfolders():
        if folder.path != images and all(map(folder.files, names)):
            return folder.files(names[0])[0]
    return None


def _decision(path: Path, record: dict[str, Any]) -> Decision:
    name, action, label = record["name"], record["action"], record.get("label")
    if action not in ACTIONS:
        raise DataError(f"{path}: the action for {name!r} is {action!r}. Write keep, drop or relabel.")
    if action != "relabel":
        return Decision(action=action)
    if not isinstance(label, str) or not label:
        raise DataError(f"{path}: {name!r} needs its new label as text, not {label!r}.")
    return Decision(action=action, label=composed(label))
