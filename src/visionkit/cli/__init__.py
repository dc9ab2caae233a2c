"""The command line. A command only parses, calls the library and prints."""

import importlib
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from visionkit.base.text import printable
from visionkit.errors import VisionkitError

COMMANDS = [
    "demo",
    "collect",
    "check",
    "train",
    "evaluate",
    "predict",
    "explain",
    "export",
    "models",
    "plugins",
    "cache",
]


class _Commands(click.Group):
    """Each command is `command` in the module of its name, imported only when needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _set_encodings()
        with _errors_in_one_line():  # --help and --version print from here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_in_one_line():
            return super().invoke(ctx)


def _set_encodings() -> None:
    """A file or pipe gets UTF-8. A terminal keeps its encoding, and a letter that it lacks is spelt out."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


@contextmanager
def _errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except VisionkitError as error:
        raise click.ClickException(printable(str(error))) from error
    except UnicodeEncodeError as error:
        advice = "Use a UTF-8 locale, or set PYTHONUTF8=1."
        raise click.ClickException(f"{error.object[:200]!a} can't be written in {error.encoding}. {advice}") from error
    except OSError as error:
        raise click.ClickException(printable(_output_failure() or str(error))) from error


def _output_failure() -> str | None:
    try:
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # Or Python would try again as it exits, and print a second error.
        return f"Can't write the output: {error.strerror}."
    return None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="visionkit")
def main() -> None:
    """From your own pictures to an image classifier you can trust."""
