import json
from typing import Any

import click

from visionkit.cli.dataset_options import dataset_options


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--json", "as_json", is_flag=True, help="Print every score as JSON.")
@click.option("--report", metavar="FILE", help="Also write an HTML page with the worst errors.")
@dataset_options
def command(model: str, data: str, as_json: bool, report: str | None, dataset: dict[str, Any]) -> None:
    """Score MODEL on the labelled pictures in DATA."""
    from visionkit import load, open_dataset

    evaluation = load(model).evaluate(open_dataset(data, **dataset), report=report)
    click.echo(json.dumps(evaluation.to_dict(), indent=1) if as_json else evaluation)
