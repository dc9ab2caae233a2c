"""Opening a large table, and refusing input past the limits under a memory cap. Linux only.

python benchmarks/tables.py [--rows 1000000] [--cap-mb 1000]
"""

import argparse
import io
import os
import struct
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from visionkit.core.label_format import MAX_LABEL_FILE_BYTES
from visionkit.data.archives import MAX_MEMBERS
from visionkit.data.formats.cells import MAX_ROWS
from visionkit.data.formats.workbooks import MAX_WORKBOOK_BYTES

OPEN = """
import re, resource, sys, time
import visionkit as vk

path, cap = sys.argv[1], int(sys.argv[2]) << 20
read = vk.load_image if path.endswith(".png") else vk.open_dataset
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
start = time.perf_counter()
try:
    result = read(path)
except vk.VisionkitError as error:
    result = error
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10
print(f"{seconds:.2f} s, {peak} MB: {result}")
"""


def large_table(folder: Path, rows: int) -> Path:
    """Opening reads no picture, so the files are links to an empty one."""
    (folder / "images").mkdir()
    with (folder / "large.csv").open("w") as table:
        table.write("image,label\n")
        for row in range(rows):
            path = folder / "images" / f"{row}.jpg"
            if row % 1000 == 0:
                original = path
                original.touch()
            else:
                path.hardlink_to(original)
            table.write(f"{path.name},class {row % 100}\n")
    return folder / "large.csv"


def too_large(folder: Path) -> Iterator[Path]:
    buffer = io.BytesIO()
    Image.new("RGB", (1, 1)).save(buffer, "PNG")
    png = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png[24:29]
    contents = {
        "pixels.png": png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
        "bytes.csv": b"a" * (MAX_LABEL_FILE_BYTES + 1),
        "rows.csv": b"a.jpg,cat\n" * (MAX_ROWS + 1),
        "columns.csv": b"a.jpg," * 20_000_000,
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
        yield folder / name
    for name in ("expands.zip", "expands.xlsx"):
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.jpg", bytes(MAX_WORKBOOK_BYTES + 1))
        yield folder / name
    with zipfile.ZipFile(folder / "members.zip", "w") as archive:
        for number in range(MAX_MEMBERS + 1):
            archive.writestr(zipfile.ZipInfo(f"{number}.jpg"), b"")
    yield folder / "members.zip"


def report(path: Path, cap_mb: int) -> None:
    output = subprocess.check_output([sys.executable, "-c", OPEN, path, str(cap_mb)], text=True)
    print(f"{path.name}: {output.replace(f'{path.parent}{os.sep}', '').strip()[:170]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cap-mb", type=int, default=1000, help="address space for the refusals")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VISIONKIT_CACHE"] = str(Path(folder, "cache"))
        report(large_table(Path(folder), arguments.rows), 4000)
        for path in too_large(Path(folder)):
            report(path, arguments.cap_mb)
