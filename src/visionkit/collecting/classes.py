"""From what the user typed to classes, and to folder names that work on every system."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from visionkit.base.files import StrPath
from visionkit.data.class_folders import folder_name
from visionkit.data.names import composed
from visionkit.errors import SettingsError

Words = StrPath | Sequence[StrPath]
Queries = Words | Mapping[str, Words]


def queries_by_class(query: Queries) -> dict[str, list[str]]:
    """Each class with its queries. A query given alone names its own class."""
    named = query if isinstance(query, Mapping) else {each: each for each in _listed(query)}
    queries = {str(name): _listed(words) for name, words in named.items()}
    if not queries or not all(words and all(map(str.strip, words)) for words in queries.values()):
        raise SettingsError(f"Each class needs a query that is not empty, but got {query!r}.")
    return queries


def folder_names(class_names: Iterable[str]) -> dict[str, str]:
    """Each class's folder. Two classes never share one, even where case is ignored."""
    folders = {name: folder_name(composed(name)) for name in class_names}
    owners: dict[str, str] = {}
    for name, folder in folders.items():
        if (owner := owners.setdefault(folder.casefold(), name)) != name:
            raise SettingsError(
                f"The classes {owner!r} and {name!r} would share the folder {folder!r}. Rename one of them."
            )
    return folders


def _listed(words: Any) -> list[str]:
    several = isinstance(words, Iterable) and not isinstance(words, str)
    return [str(each) for each in (words if several else [words])]
