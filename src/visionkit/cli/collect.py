from typing import Any

import click

from visionkit.base.text import printable


def _split_headers(context: click.Context, parameter: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise click.BadParameter("write it as 'Name: value'.")
    return dict(line.split(":", 1) for line in lines)


@click.command("collect")
@click.argument("queries", metavar="QUERY...", nargs=-1, required=True)
@click.option("--out", "folder", required=True, metavar="DIR", help="The dataset to make, or to add to.")
@click.option("--crawler", default="openverse", show_default=True, help="`visionkit plugins` lists them.")
@click.option("--count", type=int, help="Pictures wanted in each class.  [default: 100, or a whole list]")
@click.option("--licence", "--license", "licences", multiple=True, help="Keep only these, such as cc0,pdm,by.")
@click.option("--contact", envvar="VISIONKIT_CONTACT", show_envvar=True, help="Your e-mail address or web page.")
@click.option("--token", help="A bearer token, sent to the service's own host only.")
@click.option("--header", "headers", multiple=True, callback=_split_headers, help="As 'Name: value'.")
@click.option("--proxy", metavar="URL", help="By default, the system's.")
@click.option("--endpoint", metavar="URL", help="A mirror or stand-in to ask in place of the service.")
@click.option("--allow-private", is_flag=True, help="Allow pictures from private and loopback addresses.")
@click.option("--connections", type=int, help="How many pictures to download at once.")
@click.option("--timeout", type=float, help="Seconds for one request.  [default: 30]")
@click.option("--max-bytes", type=int, help="The largest file to keep.  [default: 20 million]")
@click.option("--max-pixels", type=int, help="The largest picture to decode.  [default: 50 million]")
@click.option("--encoding", help="The encoding of a list of addresses, if it is not UTF-8.")
def command(queries: tuple[str, ...], **options: Any) -> None:
    """Gather pictures by keyword, into a folder per class.

    Each QUERY is a class. Write CLASS=QUERY to name the class, and repeat it to give a class several
    queries. With --crawler urls, a QUERY is a file of addresses. A second run only adds.

    The default crawler uses the Openverse API, and is not endorsed or certified by Openverse.
    """
    from visionkit.collecting.run import collect

    classes: dict[str, list[str]] = {}
    for query in queries:
        name, named, words = query.partition("=")
        if not (name and named):
            name = words = query
        classes.setdefault(name, []).append(words)
    given = {name: value for name, value in options.items() if value is not None}
    click.echo(printable(str(collect(classes, **given))))
