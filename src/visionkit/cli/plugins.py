import click

from visionkit.base.text import printable


@click.command("plugins")
def command() -> None:
    """List crawlers, label formats, architectures and backbones, with their providers.

    Plugins that failed to load are named with the cause, and so are names that clash.
    """
    from importlib.metadata import version

    from visionkit.plugins.registry import KINDS, installed

    registry = installed()
    of_timm = f"Every network of timm {version('timm')}: `visionkit models`"
    rows = [(noun, "(timm's)", "timm", of_timm) for noun in ("architecture", "backbone")]
    notes = [f"failed: {each.provider}: {each.cause}" for each in registry.failures]
    for kind, (noun, _) in KINDS.items():
        rows += [(noun, each.record.name, each.provider, each.record.description) for each in registry.all(kind)]
        for name, rivals in registry.clashes(kind).items():
            choices = " or ".join(name if each.built_in else each.full_name for each in rivals)
            notes.append(f"clash: more than one package provides the {noun} {name}; write {choices}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for line in lines + notes:
        click.echo(printable(line.replace("\n", " ")))
