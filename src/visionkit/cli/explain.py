import click

from visionkit.base.text import printable


@click.command()
@click.argument("model")
@click.argument("picture")
@click.option("--out", default="visionkit-explain.png", metavar="FILE", show_default=True, help="The PNG to write.")
@click.option("--label", metavar="NAME", help="The class or tag to explain. Default: the model's answer.")
@click.option("--cells", default=10, metavar="N", show_default=True, help="The map's side. Finer is slower.")
def command(model: str, picture: str, out: str, label: str | None, cells: int) -> None:
    """Draw a heat map of the parts of PICTURE that speak for a class."""
    from pathlib import Path

    from visionkit import load
    from visionkit.base.outputs import require_free, write_output
    from visionkit.classifier.explaining import HEAT_MAP

    require_free(out, HEAT_MAP, [Path(picture)])
    classifier = load(model)
    explanation = classifier.explain(picture, label, cells=cells)
    write_output(out, HEAT_MAP, explanation.to_png())
    click.echo(printable(f"{picture}: {classifier.predict(picture)[0]}"))
    click.echo(printable(f"In {out}, yellow marks what speaks for {explanation.label}."))
