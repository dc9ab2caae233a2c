import json
from typing import Any

import click

from visionkit.base.text import printable
from visionkit.cli.dataset_options import dataset_options


@click.command()
@click.argument("data")
@click.option("--json", "as_json", is_flag=True, help="Print every finding as JSON.")
@click.option("--page", metavar="FILE", help="The review page. Default: visionkit-check.html.")
@click.option("--no-page", is_flag=True, help="Write no review page.")
@click.option("--weights", metavar="PATH", help="Downloaded weights, for a machine that is offline.")
@dataset_options
def command(
    data: str, as_json: bool, page: str | None, no_page: bool, weights: str | None, dataset: dict[str, Any]
) -> None:
    """Find wrong labels, copies and unusable pictures in DATA."""
    from visionkit import check, open_dataset
    from visionkit.audit.places import default_page

    if no_page and page is not None:
        raise click.UsageError("--page names a page and --no-page asks for none. Give one of them.")
    opened = open_dataset(data, **dataset)
    target = None if no_page else default_page(opened) if page is None else page
    audit = check(opened, page=target, weights=weights)
    click.echo(json.dumps(audit.to_dict(), indent=1) if as_json else audit)
    if target:
        click.echo(printable(f"\nTo review the pictures, open {target} in a browser."), err=as_json)
