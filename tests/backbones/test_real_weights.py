"""With the published weights, which are downloaded only if VISIONKIT_TEST_DOWNLOADS names a folder for them."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

import visionkit as vk
from visionkit.backbones.builtin import DINOV2, MOBILENET, SIGLIP
from visionkit.backbones.conversion import Views, deviation
from visionkit.backbones.store import converted
from visionkit.models.weights import weights_file
from visionkit.runtime.torch_runtime import TorchRuntime

pytestmark = pytest.mark.skipif(not os.environ.get("VISIONKIT_TEST_DOWNLOADS"), reason="it downloads 530 MB")


@pytest.fixture(autouse=True)
def real_hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", os.environ["VISIONKIT_TEST_DOWNLOADS"])


@pytest.mark.parametrize(("backbone", "tolerance"), [(MOBILENET, 1e-4), (DINOV2, 0.08), (SIGLIP, 0.12)])
def test_every_output_stays_close_to_the_float_network_on_photographs(backbone, tolerance):
    batch = np.stack([backbone.preset(Image.fromarray(each)).numpy() for each in load_sample_images().images])
    model = converted(backbone)
    views = Views(backbone, weights_file(backbone.weights), batch[:1])
    assert deviation(model, TorchRuntime(views, views.names), batch) < tolerance
    assert any(array.dtype == np.int8 for array in model.weights.values()) is (backbone is not MOBILENET)


def handwriting(rows):
    digits = load_digits()
    pictures = [Image.fromarray((each * 15).astype(np.uint8)).resize((64, 64)) for each in digits.images[rows]]
    return vk.open_dataset(pictures, labels=digits.target[rows])


@pytest.mark.parametrize(("quality", "train", "test", "least"), [("fast", 300, 200, 0.9), ("balanced", 50, 50, 0.7)])
def test_real_handwriting_by_other_writers_is_read(quality, train, test, least):
    model = vk.Trainer(quality=quality).fit(handwriting(slice(train)))
    assert model.evaluate(handwriting(slice(-test, None))).accuracy >= least


def test_the_example_plugins_backbone_is_sound_and_pretrained(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "visionkit-wildlife")
    from visionkit_wildlife.pretrained import FROZEN_RESNET18

    vk.testing.check_backbone(FROZEN_RESNET18)
