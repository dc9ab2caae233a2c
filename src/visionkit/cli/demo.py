import tempfile
from pathlib import Path

import click


@click.command()
def command() -> None:
    """Do the whole job on digits that it draws itself. Downloads nothing."""
    from visionkit import Trainer, load, open_dataset
    from visionkit.data.demo_digits import draw_digits, draw_display

    with tempfile.TemporaryDirectory() as temporary:
        train, test = open_dataset(draw_digits(Path(temporary, "digits"), each=100)).split(0.2)
        click.echo(f"Drew {len(train)} seven-segment digits to train on, and {len(test)} to test on.")
        model = load(Trainer(weights=None, epochs=12).fit(train).save(Path(temporary, "model")))
        click.echo(model.evaluate(test))
        for sample, answer in list(zip(test.samples, model.predict(test), strict=True))[::40]:
            click.echo(f"{sample.name}: {answer}")
        click.echo(f"A display that shows 20758 reads as {model.read_display(draw_display('20758'), 5)}.")
    click.echo("Now your own pictures: visionkit train FOLDER --out MODEL")
