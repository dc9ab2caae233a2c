"""The command line. A command only parses, calls the library and prints."""

import importlib
import io
import sys
from typing import Any

import click

from visionkit.base.text import printable
from visionkit.errors import VisionkitError

COMMANDS = ["demo", "collect", "check", "train", "evaluate", "predict", "export", "models", "plugins", "cache"]


class _Commands(click.Group):
    """Each command is `command` in the module of its name, imported only when needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except VisionkitError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="visionkit")
def main() -> None:
    """From your own pictures to an image classifier you can trust."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the console's code page lacks must not end a finished job.
        sys.stdout.reconfigure(errors="backslashreplace")
