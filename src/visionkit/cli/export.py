from typing import Literal

import click

from visionkit.base.text import printable


@click.command()
@click.argument("model")
@click.argument("target")
@click.option("--format", type=click.Choice(["onnx", "timm"]), default="onnx", help="timm's is a folder.")
@click.option("--check-on", metavar="PICTURES", help="Real pictures on which the export must agree with predict.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export at TARGET.")
def command(model: str, target: str, format: Literal["onnx", "timm"], check_on: str | None, overwrite: bool) -> None:
    """Write MODEL for use without visionkit, as TARGET: an .onnx file, or a folder for timm."""
    from visionkit import load

    path = load(model).export(target, format=format, check_on=check_on, overwrite=overwrite)
    click.echo(printable(str(path)))
