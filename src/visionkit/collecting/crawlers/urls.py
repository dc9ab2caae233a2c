"""The user's own list of addresses: a text file, or a table that may give classes and credits."""

from collections.abc import Iterator
from pathlib import Path

from visionkit.core.crawler import Candidate, Crawler, Search
from visionkit.core.label_format import LabelSource
from visionkit.data.formats.cells import SPACE, read_rows
from visionkit.errors import DataError

# The headers that may give each field of a candidate, best first.
HEADERS = {
    "url": ("url", "image_url", "image", "link", "网址", "链接", "图片"),
    "label": ("label", "class", "category", "类别", "标签"),
    "page": ("page",),
    "title": ("title",),
    "author": ("author", "creator", "作者"),
    "licence": ("licence", "license"),
    "licence_url": ("licence_url", "license_url"),
}


def read_addresses(search: Search) -> Iterator[Candidate]:
    path = Path(search.query).expanduser()
    separator = SPACE if path.suffix.lower() == ".txt" else None  # addresses may hold commas
    listed = read_rows(LabelSource(path=path, encoding=search.encoding), separator)
    rows = [cells for _, cells in listed if not cells[0].startswith("#")]
    first = next((index for index, cells in enumerate(rows) if any(map(_is_address, cells))), None)
    if first is None:
        raise DataError(f"{path} holds no address. Write one on each line, beginning with http:// or https://.")
    header = [cell.lower().replace(" ", "_") for cell in rows[first - 1]] if first else []
    if separator == SPACE and not set(header) & set(HEADERS["url"]):
        header = []  # a mistyped first address, to be reported with the others
    columns = _columns(header, rows[first])
    for cells in rows[first if header else 0 :]:
        fields = {field: cells[column] if column < len(cells) else "" for field, column in columns.items()}
        if "label" not in columns:
            fields["label"] = path.stem
        elif not fields["label"]:
            raise DataError(f"{path}: {fields['url']} has no label. Give it one, or remove its row.")
        yield Candidate(**fields)


def _is_address(cell: str) -> bool:
    return cell.lower().startswith(("http://", "https://"))


def _columns(header: list[str], row: list[str]) -> dict[str, int]:
    columns = {
        field: header.index(name) for field, names in HEADERS.items() for name in reversed(names) if name in header
    }
    addresses = [index for index, cell in enumerate(row) if _is_address(cell)]
    if columns.get("url") not in addresses:
        columns["url"] = addresses[0]
    if not header and len(row) == 2 and len(addresses) == 1:
        columns["label"] = 1 - addresses[0]
    return columns


URLS = Crawler(
    name="urls", search=read_addresses, description="Your own list of addresses, as text or a table", is_list=True
)
