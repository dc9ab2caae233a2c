"""The example plugin, installed into a folder of its own and used from new processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from stand_ins import picture, standing_in

import visionkit as vk

PACKAGE = Path(__file__).parents[2] / "examples" / "visionkit-wildlife"

COLLECT_AND_TRAIN = """
import json, pathlib, sys
import visionkit as vk

vk.collect(["red", "blue"], "photos", crawler="inaturalist", endpoint=sys.argv[1], allow_private=True)
entries = [json.loads(line) for line in open("photos/manifest.jsonl")]
pathlib.Path("photos/traps.json").write_text(json.dumps({
    "images": [{"id": n, "file_name": entry["file"], "location": n % 4} for n, entry in enumerate(entries)],
    "categories": [{"id": name, "name": name} for name in ("red", "blue")],
    "annotations": [{"image_id": n, "category_id": entry["class"]} for n, entry in enumerate(entries)],
}))
data = vk.open_dataset("photos/traps.json")
trainer = vk.Trainer(model="wild-resnet8", preset=vk.transforms.squash(16), epochs=6, batch_size=4, seed=0)
trainer.fit(data).save("model")
"""


def python(*arguments, cwd, site=None):
    environment = os.environ | {"no_proxy": "*"} | ({"PYTHONPATH": str(site)} if site else {})
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_from_installing_to_predicting(tmp_path):
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    python("-m", "pip", "install", *offline, "--target", site, PACKAGE, cwd=tmp_path)
    listing = python("-m", "visionkit", "plugins", cwd=tmp_path, site=site).splitlines()
    assert sum("visionkit-wildlife" in line for line in listing) == 5

    with standing_in() as server:
        python("-c", COLLECT_AND_TRAIN, f"{server.url}/observations", cwd=tmp_path, site=site)
    assert len(list(tmp_path.glob("photos/*/*.jpg"))) == 24

    # This process has no plugin: it can predict, but not train on.
    model = vk.load(tmp_path / "model")
    assert [each.label for each in model.predict([picture("new red"), picture("new blue")])] == ["red", "blue"]
    with pytest.raises(vk.VisionkitError, match="'visionkit-wildlife': install"):
        vk.Trainer(model=model, epochs=1).fit(vk.open_dataset(tmp_path / "photos"))


def test_it_passes_the_checks(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PACKAGE)
    import visionkit_wildlife as plugin

    vk.testing.check_architecture(plugin.RESNET8)
    with standing_in() as server:
        found = vk.testing.check_crawler(plugin.INATURALIST, server.inaturalist)
    assert [each.url for each in found] == [f"{server.url}/cat{n}/medium.jpg" for n in range(1, 13)]

    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "location": 7}, {"id": 2, "file_name": "b.jpg"}],
        "categories": [{"id": 0, "name": "fox"}, {"id": 1, "name": "deer"}],
        "annotations": [{"image_id": image, "category_id": kind} for image, kind in [(1, 0), (2, 0), (2, 1)]],
    }
    (tmp_path / "traps.json").write_text(json.dumps(content))
    entries = vk.testing.check_label_format(plugin.CAMERA_TRAPS, tmp_path / "traps.json")
    assert entries == [vk.Entry(name="a.jpg", label="fox", group="7"), vk.Entry(name="b.jpg")]
