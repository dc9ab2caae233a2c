"""The CSV files of predictions, and where they may go."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from visionkit.base.files import StrPath
from visionkit.base.outputs import OutputKind, is_inside, real_path, require_free, write_output
from visionkit.base.text import spreadsheet_text, submission_text
from visionkit.data.names import composed
from visionkit.errors import StorageError

COLUMNS = ["path", "label", "probability", "unfamiliar", "error"]
# Words in a file's name by which `open_dataset` knows that it holds no labels.
_RESULTS = re.compile("prediction|submission", re.IGNORECASE)


def _is_table(content: bytes) -> bool:
    """A spreadsheet saves numbers and truth values in another way, and a person adds columns."""
    try:
        header, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    except (ValueError, csv.Error):
        return False
    if header[:5] != COLUMNS or not all(name.startswith("p(") for name in header[5:]):
        return False
    return all(len(row) == len(header) and re.fullmatch(r"(\d\.\d{6})?(true|false)?", row[2] + row[3]) for row in rows)


TABLE = OutputKind("a table of predictions", (".csv", ".txt"), _is_table)
SUBMISSION = OutputKind("a submission", (".csv", ".txt"))  # Only its receipt tells it from a label file.


def require_place(path: StrPath, kind: OutputKind, inputs: Collection[Path | None]) -> None:
    """`inputs` are the pictures' files, and the folders and lists that were given for them."""
    paths = list(filter(None, inputs))
    require_free(path, kind, paths)
    if not Path(path).suffix or _RESULTS.search(Path(path).name):
        return
    folder = real_path(path).parent
    given = any(each.is_dir() and is_inside(folder, each) for each in paths)
    if given and any(is_inside(parent, folder) for parent in {each.parent for each in paths}):
        raise StorageError(
            f"{path} would lie among the pictures, and be taken for their labels. "
            "Write it elsewhere, or put 'predictions' or 'submission' in its name."
        )


def write_table(path: StrPath, kind: OutputKind, rows: Iterable[list[str]]) -> Path:
    """Write CSV in UTF-8. Excel needs a byte-order mark to read text beyond ASCII; a judging script doesn't."""
    content = "".join(csv_lines(rows, submission_text if kind is SUBMISSION else spreadsheet_text))
    return write_output(path, kind, "\ufeff" + content if kind is TABLE and not content.isascii() else content)


def csv_lines(rows: Iterable[list[str]], as_text: Callable[[str], str] = spreadsheet_text) -> Iterator[str]:
    for row in rows:
        # In an ASCII locale, a file's name arrives as raw bytes, which `composed` decodes.
        csv.writer(line := io.StringIO()).writerow(
            as_text(cell if cell.isprintable() else composed(cell)) for cell in row
        )
        yield line.getvalue()
