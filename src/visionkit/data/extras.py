"""Pictures in a dataset's folder that are no examples of a class: masks, and a second copy of the set."""

import re
from collections import defaultdict

from visionkit.data.names import folded, without_suffix
from visionkit.data.split_folders import folder_tree

_MASK = r"masks?|seg|segmentations?(class|object)?|gt|ground[ _-]?truths?|annotations?|anno|labels?|trimaps?"
_MASK_FOLDER = re.compile(rf"(.*[ _-])?({_MASK})")
_MASK_NAME = re.compile(rf"(.+?)[ ._-]({_MASK})([ _-]?\d+)?|(?:mask|seg|gt)[ _-](.+)")


def extras(names: list[str]) -> dict[str, str]:
    """Each such picture, with the reason."""
    return _masks(names) | _inner_copies(names)


def _masks(names: list[str]) -> dict[str, str]:
    """A mask is named as one, and has its picture nearby. So `mask/` beside `no_mask/` is a class."""
    places = {name: folded(without_suffix(name)).rpartition("/")[::2] for name in names}
    folders_of = defaultdict(set)
    for folder, stem in places.values():
        folders_of[stem].add(folder)
    masks = {}
    for name, (folder, stem) in places.items():
        found = _MASK_NAME.fullmatch(stem)
        of = (found[1] or found[found.re.groups]) if found else stem
        above, _, last = folder.rpartition("/")
        in_mask_folder = bool(above and _MASK_FOLDER.fullmatch(last))
        if (found and folder in folders_of[of]) or (
            in_mask_folder
            and any(
                above in (other, other.rpartition("/")[0]) and not _MASK_FOLDER.fullmatch(other.rpartition("/")[2])
                for other in folders_of[of]
            )
        ):
            masks[name] = "it is a mask or annotation of another picture"
    return masks


def _inner_copies(names: list[str]) -> dict[str, str]:
    """A folder that holds the other class folders again, as unpacking twice leaves."""
    tree = folder_tree({tuple(name.split("/")[:-1]) for name in names})
    copies = {
        top
        for top in tree[()]
        if len(tree[top,]) > 1 and tree[top,] <= tree[()] - {top} and not any(top in tree[each,] for each in tree[top,])
    }
    tops = {name: name.partition("/")[0] for name in names} if copies else {}
    return {name: f"{top}/ holds the class folders a second time" for name, top in tops.items() if top in copies}
