"""`open_dataset`'s options, for every command that reads DATA."""

import functools
from collections.abc import Callable
from typing import Any

import click


def _list(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def _names(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, str] | None:
    names = _list(context, option, text)
    if names is None:
        return None
    if all("=" in name for name in names):
        return {label.strip(): name.strip() for label, _, name in (pair.partition("=") for pair in names)}
    return {str(number): name for number, name in enumerate(names)}


_OPTIONS: dict[str, dict[str, Any]] = {
    "format": {"metavar": "NAME", "help": "The label format, if it is not detected. See `visionkit plugins`."},
    "images": {"metavar": "DIR", "help": "The folder of the pictures that a label file lists."},
    "encoding": {"metavar": "NAME", "help": "Of a label file or a zip's names, such as gbk. Default: UTF-8."},
    "picture_column": {"metavar": "NAME", "help": "The column that names the pictures, or its number from 1."},
    "label_column": {"metavar": "NAME", "help": "The column that holds the labels, or its number from 1."},
    "tag_separator": {
        "metavar": "TEXT",
        "help": 'Between the tags in a label, such as ";" or space; none for no tags.',
    },
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "group": {"metavar": "COLUMN", "help": "Keep each group in one split: a column, or a name pattern."},
    "pattern": {"metavar": "REGEX", "help": "Take each label from the file name, as the first (group)."},
    "characters": {"type": click.IntRange(1), "metavar": "N", "help": "Per line, for display-digits labels."},
    "classes": {"callback": _list, "metavar": "A,B", "help": "The classes, in output order."},
    "names": {"callback": _names, "metavar": "0=A,1=B", "help": "Names for the labels."},
    "background": {"metavar": "COLOUR", "help": "Behind transparent parts, such as black. Default: white."},
    "white_level": {"type": click.IntRange(1), "metavar": "N", "help": "White in 16-bit pictures, such as 4095."},
    "decisions": {"metavar": "FILE", "help": "A decisions file saved from the page of `visionkit check`."},
}


def dataset_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which gets those that were given as `dataset: dict[str, Any]`."""

    @functools.wraps(command)
    def gathered(*arguments: Any, no_decisions: bool, **options: Any) -> Any:
        dataset = {name: value for name in _OPTIONS if (value := options.pop(name)) is not None}
        if no_decisions:
            if "decisions" in dataset:
                raise click.UsageError("Give --decisions or --no-decisions, not both.")
            dataset["decisions"] = False
        return command(*arguments, dataset=dataset, **options)

    click.option("--no-decisions", is_flag=True, help="Ignore a decisions file beside the data.")(gathered)
    for name, settings in reversed(_OPTIONS.items()):
        click.option(f"--{name.replace('_', '-')}", **settings)(gathered)
    return gathered
