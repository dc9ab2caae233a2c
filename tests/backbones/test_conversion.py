import shutil
import subprocess
import sys
from dataclasses import replace

import drawn
import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import visionkit as vk
from visionkit import transforms as T
from visionkit.backbones import conversion
from visionkit.backbones.builtin import DINOV2, MOBILENET, SIGLIP
from visionkit.backbones.quantise import quantised
from visionkit.backbones.siglip import timm_network
from visionkit.backbones.transformer import TransformerViews
from visionkit.errors import ModelError, PluginError
from visionkit.runtime.graph import FLOAT, Graph
from visionkit.runtime.onnx_runtime import OnnxRuntime


def product(matrix):
    graph = Graph()
    graph.output("y", graph.op("MatMul", graph.input("x", FLOAT, ["N", len(matrix)]), matrix), None)
    return graph.model()


@given(st.integers(0, 99), st.floats(-3, 3), st.booleans())
def test_an_8_bit_product_is_close_and_ignores_the_rest_of_its_batch(seed, power, positive):
    rng = np.random.default_rng(seed)
    matrix, x = rng.normal(size=(257, 200)).astype("f"), rng.normal(size=(3, 257)).astype("f") * 10**power
    x = np.abs(x) if positive else x
    x[2] *= 1000
    run = OnnxRuntime(quantised(product(matrix), x))
    exact = x @ matrix
    assert (np.linalg.norm(run(x)["y"] - exact, axis=1) < 0.025 * np.linalg.norm(exact, axis=1)).all()
    assert np.array_equal(run(x[:1])["y"], run(x)["y"][:1])


def test_no_processor_can_overflow_on_the_largest_inputs():
    x, matrix = np.ones((1, 256), "f"), np.ones((256, 256), "f")
    model = quantised(product(matrix), x)
    (levels,) = (array for array in model.weights.values() if array.dtype == np.int8)
    assert np.abs(255 * (levels[::2].astype(int) + levels[1::2])).max() < 2**15
    assert np.allclose(OnnxRuntime(model)(x)["y"], 256, rtol=0.01)


def test_mobilenet_is_timms_network(weights):
    data = drawn.dataset(counts={"cat": 2, "dog": 1})
    module = vk.create_model(MOBILENET.weights.name, num_classes=2, weights=weights).eval()
    batch = torch.stack([MOBILENET.preset(each.picture) for each in data.samples])
    theirs = module.forward_head(module.forward_features(batch), pre_logits=True).detach().numpy()
    assert np.linalg.norm(vk.embed(data, weights=weights) - theirs) < 2e-3 * np.linalg.norm(theirs)


@torch.no_grad()
def test_a_transformers_main_view_is_timms_output(weights):
    batch = torch.randn(2, 3, 224, 224)
    siglip = timm_network(weights / f"{SIGLIP.weights.name}.safetensors").eval()
    dinov2 = DINOV2.build(weights / f"{DINOV2.weights.name}.safetensors").eval()
    assert torch.allclose(TransformerViews(siglip)(batch)["object/0"], siglip(batch), atol=1e-4)
    assert torch.allclose(dinov2(batch)["object/0"], dinov2.network(batch), atol=1e-4)


def tokens_backbone(name="tokens", last=nn.Identity):
    class Tokens(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.dense, self.last = nn.Linear(256, 256), last()

        def forward(self, batch):
            return self.last(self.dense(batch.flatten(2)).flatten(1))

    return vk.Backbone(name=name, build=Tokens, preset=T.squash(16) + T.unit())


@pytest.mark.parametrize(("tolerance", "in_8_bits"), [(0.1, True), (1e-4, False)])
def test_a_backbone_stays_in_floats_where_8_bits_would_change_it(tolerance, in_8_bits, monkeypatch):
    monkeypatch.setattr(conversion, "QUANTISED_TOLERANCE", tolerance)
    nodes = onnx.load_from_string(conversion.convert(tokens_backbone(), None).graph).graph.node
    assert any(node.op_type == "MatMulInteger" for node in nodes) is in_8_bits


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x: x[..., None], "N×D"),
        (lambda x: x * np.nan, "finite"),
        (lambda x: x * 0, "same features"),
        (lambda x: x + torch.rand_like(x), "random"),
        (lambda x: x - x.mean(0), "rest of its batch"),
        (lambda x: -x if torch.jit.is_tracing() else x, "ONNX graph"),
    ],
)
def test_the_check_names_a_backbones_fault(function, fault):
    with pytest.raises(PluginError, match=fault):
        vk.testing.check_backbone(tokens_backbone(last=lambda: Function(function)))


def test_the_check_passes_sound_backbones_and_not_random_weights(weights):
    vk.testing.check_backbone(tokens_backbone())
    vk.testing.check_backbone(SIGLIP, weights=weights)
    with pytest.raises(PluginError, match="pretrained"):
        vk.testing.check_backbone(
            replace(tokens_backbone(), build=lambda: nn.Sequential(nn.Flatten(), nn.Linear(768, 4)))
        )


def test_a_timm_backbone_has_its_own_scaling_and_later_runs_import_no_torch(photos, tmp_path, monkeypatch):
    import timm
    from safetensors.torch import save_file

    name, folder = "test_vit.r160_in1k", tmp_path / "weights"
    module = timm.create_model(name).eval()
    folder.mkdir()
    save_file(module.state_dict(), folder / f"{name}.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path))
    data = vk.open_dataset(photos)
    features = vk.embed(data, name, weights=folder)
    batch = (T.squash(160) + T.Preset(mean=(0.5,), std=(0.5,)))(data.read(0))[None]
    theirs = module.forward_head(module.forward_features(batch), pre_logits=True).detach().numpy()
    assert np.allclose(features[:1], theirs, atol=0.02)
    monkeypatch.setenv("VISIONKIT_CACHE", str(tmp_path / "another-cache"))
    script = (
        "import sys, visionkit as vk; model = vk.Trainer(backbone=['test_vit.r160_in1k'], weights=sys.argv[2])"
        ".fit(sys.argv[1]); assert 'torch' not in sys.modules; print(model.card.recipe)"
    )
    ran = subprocess.run([sys.executable, "-c", script, photos, folder], capture_output=True, text=True)
    assert f"{name} at 160 px" in ran.stdout, ran.stderr


def test_a_damaged_conversion_is_made_again(weights, tmp_path):
    shutil.copy(weights / f"{SIGLIP.weights.name}.safetensors", tmp_path)
    data = drawn.dataset(counts={"cat": 1, "dog": 1})
    first = vk.embed(data, "siglip", weights=tmp_path)
    (stored,) = (tmp_path / ".visionkit").iterdir()
    stored.write_bytes(stored.read_bytes()[:-5000])
    assert np.array_equal(vk.embed(data, "siglip", weights=tmp_path), first)


def test_embed_gives_a_row_for_each_picture_or_names_the_broken_one(weights, photos):
    paths = sorted(photos.glob("cat/*"))[:2]
    features = vk.embed(vk.open_dataset([*paths, paths[0].read_bytes()], labels=["a", "b", "c"]), weights=weights)
    assert features.shape == (3, 1280)
    assert np.abs(features[0] - features[2]).max() < np.abs(features[0] - features[1]).max()
    with pytest.raises(vk.errors.ImageError, match="picture 1"):
        vk.embed([paths[0], b"not a picture"], weights=weights)


def test_a_misspelt_backbone_gets_a_suggestion(photos):
    with pytest.raises(ModelError, match="Did you mean 'siglip'"):
        vk.Trainer(backbone="siglp").fit(photos)


def test_a_record_trains_with_its_own_preset_and_the_model_needs_no_plugin(tmp_path):
    trainer = vk.Trainer(backbone=tokens_backbone())
    model = vk.load(trainer.fit(drawn.dataset()).save(tmp_path / "model"))
    assert model.card.input_shape == (3, 16, 16)
    assert model.evaluate(drawn.dataset(seed=1)).accuracy >= 0.9
