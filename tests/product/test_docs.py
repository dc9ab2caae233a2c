import re
import shutil
from pathlib import Path

import pytest

import visionkit as vk

ROOT = Path(__file__).parents[2]


def blocks(page):
    found = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [block for block in found if not block.startswith("# not run")]


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks(page)],
    ids=lambda page: page.name,
)
def test_a_pages_code_runs_and_leaves_the_pictures_alone(page, photos, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos, "photos")
    exec(compile("\n".join(blocks(page)), page.name, "exec"), {"__name__": "__main__"})
    assert all(
        path.read_bytes() == Path("photos", path.relative_to(photos)).read_bytes() for path in photos.glob("*/*")
    )


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in vk.__all__ if not re.search(rf"\.{name}\b", reference)] == ["VisionkitError"]  # in errors
