import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from visionkit.base.text import printable
from visionkit.cli.dataset_options import dataset_options
from visionkit.errors import DataError, SettingsError

if TYPE_CHECKING:
    from visionkit.data.dataset import ImageDataset

_OF_LABELS_AND_PIXELS = ("classes", "names", "background", "white_level")
_OF_THE_LAYOUT = (
    "format",
    "encoding",
    "picture_column",
    "label_column",
    "sheet",
    "pattern",
    "characters",
    "tag_separator",
)


def _shares(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, float] | None:
    try:
        return {label: float(share) for label, share in (pair.rsplit("=", 1) for pair in pairs)} or None
    except ValueError:
        raise click.BadParameter("Write it as LABEL=SHARE, such as defect=0.95.") from None


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="DIR", help="The folder for the model and its report.")
@click.option("--val", metavar="DATA", help="Validation pictures. Default: it validates by itself.")
@click.option("--val-images", metavar="DIR", help="The folder of the pictures that --val's label file lists.")
@click.option("--val-decisions", metavar="FILE", help="A decisions file for the pictures of --val.")
@click.option("--quality", type=click.Choice(["fast", "balanced", "best"]), help="Default: balanced.")
@click.option("--time-limit", type=float, metavar="S", help="Make the best model that fits in S seconds.")
@click.option("--seed", type=int, help="Default: 0.")
@click.option("--resume", is_flag=True, help="Go on with an interrupted run in DIR.")
@click.option("--overwrite", is_flag=True, help="Write to DIR even if it holds something.")
@click.option("--model", metavar="NAME", help="Train this network. See `visionkit models`.")
@click.option(
    "--backbone", metavar="NAME", multiple=True, help="Solve a head on this frozen network. Repeat for several."
)
@click.option("--weights", metavar="PATH", help="Downloaded weights, a model to train on from, or none.")
@click.option("--freeze", type=float, metavar="SHARE", help="How much of a pretrained network stays fixed, 0 to 1.")
@click.option("--preset", metavar="NAMES", help='Preparation and augmentation, such as "squash:64+grey+mirror".')
@click.option("--epochs", type=int)
@click.option("--steps", type=int)
@click.option("--batch-size", type=int)
@click.option("--optimizer", type=click.Choice(["sgd", "adam", "adamw"]))
@click.option("--learning-rate", type=float)
@click.option("--schedule", type=click.Choice(["cosine", "constant", "plateau"]))
@click.option("--patience", type=int, metavar="N", help="Stop after N epochs without a lower validation loss.")
@click.option("--plain", is_flag=True, help="The textbook loop: no label smoothing or added augmentation.")
@click.option("--balance", type=click.Choice(["weights", "oversample"]), help="Even out the classes.")
@click.option(
    "--recall",
    metavar="LABEL=SHARE",
    multiple=True,
    callback=_shares,
    help="Find this share of a class, at the price of false alarms. Repeat for several.",
)
@click.option("--device", help="cpu, cuda or mps. Default: a GPU if there is one.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@dataset_options
def command(
    data: str,
    val: str | None,
    val_images: str | None,
    val_decisions: str | None,
    patience: int | None,
    dataset: dict[str, Any],
    **settings: Any,
) -> None:
    """Train a classifier on the pictures in DATA."""
    started = time.monotonic()
    from visionkit import EarlyStopping, Trainer, open_dataset
    from visionkit.base.process_group import is_rank_zero

    of_val = {name: value for name, value in (("images", val_images), ("decisions", val_decisions)) if value}
    if of_val and val is None:
        raise SettingsError("--val-images and --val-decisions go with --val.")
    settings["backbone"] = list(settings["backbone"]) or None
    if patience is not None:
        settings["early_stopping"] = EarlyStopping(patience=patience)
    trainer = Trainer(**{name: value for name, value in settings.items() if value is not None})
    train, held_out = (open_dataset(data, **dataset), None) if val is None else _open_both(data, val, dataset, of_val)
    if trainer.time_limit:  # The command's limit covers starting up too.
        trainer = replace(trainer, time_limit=max(0.001, trainer.time_limit - (time.monotonic() - started)))
    model = trainer.fit(train, held_out)
    if is_rank_zero():
        if model.validation:
            click.echo(model.validation)
        click.echo(printable(f"The model is in {trainer.out}, with its report.html."))


def _open_both(
    data: str, val: str, options: dict[str, Any], of_val: dict[str, Any]
) -> tuple["ImageDataset[Any]", "ImageDataset[Any]"]:
    """An option that only one of the two has a use for is meant for that one."""
    train, used, refusal = _open_with_usable(data, options)
    held_out, used_by_val = _open_val(Path(data), Path(val), options, used, of_val)
    if refusal and options.keys() - used.keys() - used_by_val.keys():
        raise refusal
    return train, held_out


def _open_with_usable(
    source: str | Path, options: dict[str, Any]
) -> tuple["ImageDataset[Any]", dict[str, Any], SettingsError | None]:
    """The dataset, the options that it has a use for, and its refusal of any others."""
    from visionkit import open_dataset
    from visionkit.data.opening import UnusedOptionError

    try:
        return open_dataset(source, **options), options, None
    except UnusedOptionError as error:
        usable = {name: value for name, value in options.items() if name not in error.options}
        return open_dataset(source, **usable), usable, error


def _open_val(
    data: Path, val: Path, options: dict[str, Any], of_data: dict[str, Any], own: dict[str, Any]
) -> tuple["ImageDataset[Any]", dict[str, Any]]:
    """The dataset and the options it used. --images and --decisions go by names, which may be other pictures' here."""
    shared, layout, images = (
        {name: options[name] for name in names if name in options}
        for names in (_OF_LABELS_AND_PIXELS, _OF_THE_LAYOUT, ("images",))
    )
    if (decisions := options.get("decisions")) is False:
        shared["decisions"] = False
    side_by_side = val.is_file() and data.is_file() and val.resolve().parent == data.resolve().parent
    # The layout's options hold where they fit. A label file elsewhere looks for pictures of its own first.
    tries = [layout | images, layout] if side_by_side else [layout, *[layout | images] * val.is_file()]
    failures = []
    for tried in [*tries, {}] if layout else tries:
        try:
            plain, used, refusal = _open_with_usable(val, shared | tried | own)
            if refusal and own.keys() - used.keys():
                raise refusal
            if decisions and "decisions" not in own and _are_for_both(data, of_data, val, used, side_by_side):
                with suppress(DataError):  # They may name none of these pictures.
                    return _open_with_usable(val, used | {"decisions": decisions})[:2]
            return plain, used
        except (DataError, SettingsError) as error:
            failures.append(error)
    raise failures[0]


def _are_for_both(data: Path, options: dict[str, Any], val: Path, of_val: dict[str, Any], side_by_side: bool) -> bool:
    """Whether no name in the decisions file could mean both a picture of DATA and another of --val."""
    from visionkit import open_dataset
    from visionkit.base.progress import quietly
    from visionkit.data.decisions import read_decisions
    from visionkit.data.names import composed

    def named(source: Path, given: dict[str, Any]) -> set[str]:
        given = {**given, "decisions": False}
        with quietly(True):
            samples = open_dataset(source, **given).samples
        return {composed(sample.name) for sample in samples} & decided

    decided = set(read_decisions(Path(options["decisions"]).expanduser()))
    in_val = named(val, of_val)
    return not (in_val & named(data, options) if side_by_side else in_val)
