import copy
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from visionkit import summarize
from visionkit.errors import ModelError, SettingsError
from visionkit.models.builtin import visionkit_architectures

NETWORKS = {each.name: each for each in visionkit_architectures()}


def built(name, classes=2, shape=None):
    return NETWORKS[name].build(classes, shape or NETWORKS[name].input_shape)


@pytest.mark.parametrize(
    ("name", "classes", "flattened", "parameters"),
    [
        ("lenet-wide", 2, 5184, 4_247_234),
        ("vgg-mini", 2, 2048, 1_307_138),
        ("lenet5", 10, 384, 58_250),
        ("convnet3", 2, 4096, 4_226_018),
    ],
)
def test_published_sizes(name, classes, flattened, parameters):
    network = built(name, classes)
    summary = summarize(network, NETWORKS[name].input_shape)
    assert network.dense1.in_features == flattened
    assert summary.parameters == sum(each.numel() for each in network.parameters()) == parameters
    assert summary.layers[-1].output_shape == (classes,)
    assert f"{parameters:,}" in str(summary)


@given(st.sampled_from(list(NETWORKS)), st.integers(1, 4), st.integers(36, 45), st.integers(36, 45), st.integers(2, 9))
def test_any_shape_and_class_count(name, channels, height, width, classes):
    shape = (channels, height, width)
    assert built(name, classes, shape)(torch.zeros(2, *shape)).shape == (2, classes)


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (48, 48), (49, 20), (100, 100)])
def test_small_net_keeps_its_last_map_small(size):
    network = built("small-net", shape=(3, *size))
    assert network(torch.zeros(2, 3, *size)).shape == (2, 2)
    assert network.output.in_features <= 96 * 6 * 6
    assert hasattr(network, "conv5") == (max(size) > 48)


def test_too_small_an_input_names_the_layer_and_the_minimum():
    with pytest.raises(SettingsError, match=r"conv3 gets 3×5 and needs 5×5.*at least 36×36"):
        built("vgg-mini", shape=(1, 24, 32))


def test_convnet3_starts_from_cut_normal_weights_and_drops_before_its_output():
    network = built("convnet3")
    for layer in [network.conv1, network.dense1, network.output]:
        assert layer.weight.abs().max() <= 0.1
        assert layer.weight.std().item() == pytest.approx(0.044, abs=0.005)
        assert (layer.bias == 0.05).all()
    assert network[-2].p == 0.3


def test_listing_networks_imports_no_torch():
    code = "import sys, visionkit.models.builtin; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_summary_leaves_the_network_as_it_was():
    network = built("small-net")
    network.conv1_norm.eval()
    network.conv1.requires_grad_(False)
    modes, state = [each.training for each in network.modules()], copy.deepcopy(network.state_dict())
    summary = summarize(network, (3, 32, 32))
    with pytest.raises(ModelError, match="1×32×32"):
        summarize(network, (1, 32, 32))
    assert summary.parameters - summary.trainable == 3 * 24 * 9
    assert [each.training for each in network.modules()] == modes
    torch.testing.assert_close(network.state_dict(), state)
    assert not network.conv1._forward_hooks


def test_summary_counts_shared_unused_and_loose_parameters_once():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.twice, self.unused, self.scale = (nn.Linear(4, 4), nn.Linear(2, 2), nn.Parameter(torch.ones(1)))

        def forward(self, batch):
            return self.twice(self.twice(batch.flatten(1))) * self.scale

    summary = summarize(Odd().double(), (1, 2, 2))
    rows = [(each.name, each.output_shape, each.parameters) for each in summary.layers]
    assert rows == [("twice", (4,), 20), ("twice", (4,), 0), ("network", (4,), 1), ("unused", None, 6)]
