import json

import drawn
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms as tv

import visionkit as vk
from visionkit import transforms as T
from visionkit.classifier.exporting import shrunk
from visionkit.runtime.graph import UINT8, Graph
from visionkit.runtime.onnx_runtime import OnnxRuntime

PICTURE = drawn.blob("cat", np.random.default_rng(0), (90, 60))
sides = st.integers(8, 70)


@given(st.sampled_from([T.squash, T.crop, T.pad]), st.tuples(sides, sides), st.tuples(sides, sides), st.booleans())
def test_pillow_torch_and_onnx_prepare_a_picture_alike(fit, size, source, grey):
    preset = fit(size) + T.imagenet() + T.Preset(grey=grey, resample="bilinear" if size[0] % 2 else "bicubic")
    image = PICTURE.resize(source)
    graph = Graph()
    pixels = shrunk(graph, graph.input("pictures", UINT8, ["N", "H", "W", 3]), preset)
    graph.output("input", graph.scaled(pixels, preset), ["N", *preset.input_shape])
    by_onnx = OnnxRuntime(graph.model())(np.asarray(image)[None])["input"][0]
    assert np.abs(by_onnx - preset(image).numpy()).mean() < 0.03


def test_crop_is_torchvisions_resize_and_centre_crop():
    theirs = tv.Compose([tv.Resize(40, tv.InterpolationMode.BICUBIC), tv.CenterCrop(40), tv.ToTensor()])
    ours = tv.Compose([T.crop(40) + T.unit()])
    assert torch.allclose(ours(PICTURE), theirs(PICTURE), atol=0.01)


@pytest.mark.parametrize("name", ["shear", "rotate", "zoom", "shift", "light", "mirror", "digits", "random_crop:32"])
def test_each_picture_has_a_draw_of_its_own_and_plain_has_none(name):
    preset = T.squash(32) + T.parse(name)
    augmented = {picture.tobytes() for picture in preset.preview([PICTURE] * 12)}
    assert len(augmented) == (2 if name == "mirror" else 12)
    for plain in (preset.plain(), preset + T.none()):
        assert len({picture.tobytes() for picture in plain.preview([PICTURE] * 12)}) == 1


def test_a_random_crop_keeps_the_shape_of_things_and_reaches_both_ends():
    wide = Image.new("L", (200, 50))
    wide.paste(255, (0, 0, 25, 50))
    wide.paste(120, (175, 0, 200, 50))
    crops = (T.random_crop(50) + T.grey()).preview([wide] * 200)[:, 25, :, 0]
    assert 20 <= (crops > 200).sum(axis=1).max() <= 26
    assert (np.abs(crops[:, -1].astype(int) - 120) < 5).any()


def test_a_preset_is_data():
    preset = T.parse("pad:20x30 + grey + imagenet + zoom:0.3")
    assert preset == T.pad((20, 30)) + T.grey() + T.imagenet() + T.zoom(0.3)
    assert T.Preset.from_dict(json.loads(json.dumps(preset.to_dict()))) == preset


@pytest.mark.parametrize(
    ("text", "message"), [("sqash:3", "'squash'"), ("squash", "squash:64"), ("zoom:7", "0.9"), ("crop:0", "from 1")]
)
def test_a_wrong_preset_is_explained(text, message):
    with pytest.raises(vk.VisionkitError, match=message):
        T.parse(text)


def test_edges_are_repeated_without_the_border_mode_that_mps_lacks(monkeypatch):
    preset, modes = T.squash((20, 30)) + T.shift(0.4) + T.rotate(40), []
    affine_grid, grid_sample, grids = torch.nn.functional.affine_grid, torch.nn.functional.grid_sample, []

    def sampling(batch, grid, padding_mode="zeros", **options):
        modes.append(padding_mode)
        sampled = grid_sample(batch, grid, padding_mode=padding_mode, **options)
        assert torch.allclose(sampled, grid_sample(batch, grids[0], padding_mode="border", **options), atol=0.01)
        return sampled

    monkeypatch.setattr(
        "torch.nn.functional.affine_grid", lambda *a, **k: grids.append(affine_grid(*a, **k)) or grids[0]
    )
    monkeypatch.setattr("torch.nn.functional.grid_sample", sampling)
    preset.preview([PICTURE] * 8)
    assert modes == ["zeros"]
