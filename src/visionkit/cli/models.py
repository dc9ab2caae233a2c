import click

from visionkit.base.text import printable


@click.command()
@click.argument("pattern", required=False)
def command(pattern: str | None) -> None:
    """List networks. With a PATTERN, such as "mobilenet*", also timm's, with their weights' licences."""
    from visionkit.core.architecture import Architecture
    from visionkit.models.catalogue import list_models, timm_config
    from visionkit.plugins.registry import installed

    registered = installed().all(Architecture)
    notes = {name: each.record.description for each in registered for name in (each.record.name, each.full_name)}
    names = [each.record.name for each in registered] if pattern is None else list_models(pattern)
    if not names:
        raise click.ClickException(printable(f"No network matches {pattern!r}."))
    for name in names:
        if name not in notes:
            config = timm_config(name)
            notes[name] = f"timm; weights: {(config.license or 'licence not stated') if config.has_weights else 'none'}"
        click.echo(printable(f"{name:<{max(map(len, names))}}  {notes[name]}"))
    if pattern is None:
        click.echo('Every timm model works too: `visionkit models "mobilenet*"`.')
