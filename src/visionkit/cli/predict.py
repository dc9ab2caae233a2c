import json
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
@click.option("--json", "as_json", is_flag=True, help="Print the answers and any cautions as JSON.")
@click.option(
    "--tag-separator", metavar="TEXT", help='Between the tags in a table. It may be "space". Default: a semicolon.'
)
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
    as_json: bool,
    tag_separator: str | None,
    probabilities: bool,
    sort_into: str | None,
    **listing: Any,
) -> None:
    """Classify pictures: files, folders, or lists of names. Prints a CSV row for each, in order."""
    from visionkit import load
    from visionkit.base.outputs import require_distinct, require_writable
    from visionkit.base.progress import say
    from visionkit.classifier.inputs import inputs_of
    from visionkit.classifier.predictions import TAG_SEPARATOR, submission_rows, table_rows
    from visionkit.classifier.shift import shift_cautions
    from visionkit.classifier.sorting import require_apart
    from visionkit.classifier.tables import SUBMISSION, TABLE, csv_lines, require_place, write_table
    from visionkit.core.task import SINGLE_LABEL

    _refuse_unused(sources, listing)
    require_distinct(target for target in (table, submission, sort_into) if target is not None)
    classifier = load(model)
    if tag_separator is not None and (not tag_separator or classifier.card.task is SINGLE_LABEL):
        raise click.UsageError("--tag-separator needs some text, and a model that gives tags.")
    inputs, errors, distances = list(inputs_of(sources, listing)), [], []
    for target, kind in ((table, TABLE), (submission, SUBMISSION)):
        if target is not None:
            require_place(target, kind, {given for each in inputs for given in (each.path, each.origin)})
    if sort_into is not None:
        require_writable(sort_into)
        for folder, origin in {(each.path.parent, each.origin) for each in inputs if each.path}:
            require_apart(sort_into, folder, origin, classifier.classes)

    def answers() -> Iterator["Prediction"]:
        for answer in classifier.predict_stream(inputs):
            if sort_into is not None:
                answer.copy_into(sort_into)
            if answer.error:
                errors.append(answer.error)
            if answer.unfamiliarity is not None:
                distances.append(answer.unfamiliarity)
            yield answer
        if len(errors) == len(inputs):  # Raised here, so that an earlier table is not replaced by a list of errors.
            raise click.ClickException(printable(f"No picture could be read. {errors[0]}"))

    classes = classifier.classes if probabilities else []
    separator = " " if tag_separator == "space" else tag_separator or TAG_SEPARATOR
    predictions = list(answers()) if as_json or (table and submission) else answers()
    if table:
        write_table(table, TABLE, table_rows(predictions, classes, separator))
    if submission:
        write_table(submission, SUBMISSION, submission_rows(predictions, ("Image", "Class"), classes, separator))
    if as_json:
        click.echo(json.dumps(classifier.gathered(predictions).to_dict(), indent=1))
    elif not (table or submission):
        for line in csv_lines(table_rows(predictions, classes, separator)):
            click.echo(printable(line.removesuffix("\r\n")))
    if errors:
        say(f"{counted(len(errors), 'picture')} couldn't be read. The first: {errors[0]}")
    for caution in shift_cautions(distances, classifier.held_out_distances):
        say(f"Caution: {caution}")


def _refuse_unused(sources: tuple[str, ...], listing: dict[str, Any]) -> None:
    """A folder or zip gives all its pictures, unless --format says to read the list in it."""
    from visionkit.classifier.inputs import is_list

    suffixes = {Path(source).suffix.lower() for source in sources if is_list(source, listing["format"])}
    for name, value in listing.items():
        usable = suffixes if name == "encoding" or listing["format"] else suffixes - {".zip"}
        if value is not None and not usable:
            raise click.UsageError(f"--{name.replace('_', '-')} is for a file that lists pictures, and none is given.")
