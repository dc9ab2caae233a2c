from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from visionkit.base.text import counted, printable

if TYPE_CHECKING:
    from visionkit import Prediction


@click.command()
@click.argument("model")
@click.argument("sources", nargs=-1, required=True)
@click.option("--csv", "table", metavar="FILE", help="Write the answers to a table, and not to the screen.")
@click.option("--submission", metavar="FILE", help="Write an Image,Class file, with the names as listed.")
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@click.option("--sort-into", metavar="DIR", help="Copy each picture into a folder named after its class.")
@click.option("--images", metavar="DIR", help="The folder of the pictures that a list names.")
@click.option("--encoding", metavar="NAME", help="Of a list or a zip's names, such as gbk. Default: UTF-8.")
@click.option("--picture-column", metavar="NAME", help="The column that names the pictures.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--format", metavar="NAME", help="The list's format, if it is not detected.")
def command(
    model: str,
    sources: tuple[str, ...],
    table: str | None,
    submission: str | None,
    probabilities: bool,
    sort_into: str | None,
    **listing: Any,
) -> None:
    """Classify pictures: files, folders, or lists of names. Prints a CSV row for each, in order."""
    from visionkit import load
    from visionkit.base.progress import say
    from visionkit.classifier.inputs import inputs_of
    from visionkit.classifier.predictions import csv_lines, submission_rows, table_rows, write_table

    for target in filter(None, (table, submission)):
        if Path(target).resolve() in [Path(source).resolve() for source in sources]:
            raise click.ClickException(printable(f"{target} is one of the inputs. Write the answers elsewhere."))
    classifier = load(model)
    inputs, errors = list(inputs_of(sources, listing)), []

    def answers() -> Iterator["Prediction"]:
        for answer in classifier.predict_stream(inputs):
            if sort_into:
                answer.copy_into(sort_into)
            if answer.error:
                errors.append(answer.error)
            yield answer

    classes = classifier.classes if probabilities else []
    predictions = list(answers()) if table and submission else answers()
    if table:
        write_table(table, table_rows(predictions, classes))
    if submission:
        write_table(submission, submission_rows(predictions, ("Image", "Class"), classes), for_excel=False)
    if not (table or submission):
        for line in csv_lines(table_rows(predictions, classes)):
            click.echo(printable(line.removesuffix("\r\n")))
    if len(errors) == len(inputs):
        raise click.ClickException(printable(f"No picture could be read. {errors[0]}"))
    if errors:
        say(f"{counted(len(errors), 'picture')} couldn't be read. The first: {errors[0]}")
