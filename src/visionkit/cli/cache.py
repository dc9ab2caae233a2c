import click

from visionkit.base.text import printable


@click.command()
@click.option("--clear", is_flag=True, help="Delete it. Anything needed is made again.")
def command(clear: bool) -> None:
    """Show where the cache is, and how large."""
    from visionkit.base.files import cache_folder
    from visionkit.data.cache import cache_cap, cache_size, clear_cache

    if clear:
        clear_cache()
    click.echo(printable(f"{cache_folder()}: {cache_size() / 1e6:,.0f} MB of at most {cache_cap() / 1e6:,.0f} MB"))
