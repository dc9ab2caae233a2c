import time
from dataclasses import replace
from typing import Any

import click

from visionkit.base.text import printable
from visionkit.cli.dataset_options import dataset_options


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="DIR", help="The folder for the model and its report.")
@click.option("--val", metavar="DATA", help="Validation pictures. Default: it validates by itself.")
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
@click.option("--preset", metavar="NAMES", help='Preparation and variation, such as "squash:64+grey+mirror".')
@click.option("--epochs", type=int)
@click.option("--steps", type=int)
@click.option("--batch-size", type=int)
@click.option("--optimizer", type=click.Choice(["sgd", "adam", "adamw"]))
@click.option("--learning-rate", type=float)
@click.option("--schedule", type=click.Choice(["cosine", "constant", "plateau"]))
@click.option("--patience", type=int, metavar="N", help="Stop after N epochs without a lower validation loss.")
@click.option("--balance", type=click.Choice(["weights", "oversample"]), help="Even out the classes.")
@click.option("--device", help="cpu, cuda or mps. Default: a GPU if there is one.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@dataset_options
def command(data: str, val: str | None, patience: int | None, dataset: dict[str, Any], **settings: Any) -> None:
    """Train a classifier on the pictures in DATA."""
    started = time.monotonic()
    from visionkit import EarlyStopping, Trainer, open_dataset
    from visionkit.base.process_group import is_rank_zero

    settings["backbone"] = list(settings["backbone"]) or None
    if patience is not None:
        settings["early_stopping"] = EarlyStopping(patience=patience)
    trainer = Trainer(**{name: value for name, value in settings.items() if value is not None})
    train = open_dataset(data, **dataset)
    of_both = {name: value for name, value in dataset.items() if name != "group"}
    if trainer.time_limit:  # The command's limit covers starting up too.
        trainer = replace(trainer, time_limit=max(0.001, trainer.time_limit - (time.monotonic() - started)))
    model = trainer.fit(train, None if val is None else open_dataset(val, **of_both))
    if is_rank_zero():
        if model.validation:
            click.echo(model.validation)
        click.echo(printable(f"The model is in {trainer.out}, with its report.html."))
