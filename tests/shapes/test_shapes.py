import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torchvision.transforms import CenterCrop, Resize
from torchvision.transforms.functional import crop as crop_box

from visionkit import shapes
from visionkit.errors import SettingsError
from visionkit.shapes import Conv, Pool


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@st.composite
def convs(draw):
    padding = draw(pairs(0, 3) | st.sampled_from(["same", "valid"]))
    return Conv(
        channels=draw(st.integers(1, 3)),
        kernel_size=draw(pairs(1, 4)),
        stride=1 if padding == "same" else draw(pairs(1, 3)),
        padding=padding,
        dilation=draw(pairs(1, 2)),
    )


@st.composite
def pools(draw):
    kernel = draw(pairs(1, 4))
    return Pool(
        kernel_size=kernel,
        stride=draw(st.none() | pairs(1, 4)),
        padding=tuple(draw(st.integers(0, side // 2)) for side in kernel),
        dilation=draw(pairs(1, 2)),
        ceil_mode=draw(st.booleans()),
    )


stacks = st.lists(convs() | pools(), min_size=1, max_size=3)
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def torch_shape(size, layers):
    """What real layers make of a one-channel input; None if they refuse it."""
    batch = torch.zeros(1, 1, *size)
    for layer in layers:
        settings = dict(vars(layer))
        if isinstance(layer, Conv):
            real = nn.Conv2d(batch.shape[1], settings.pop("channels"), **settings)
        else:
            real = nn.MaxPool2d(**settings)
        try:
            batch = real(batch)
        except RuntimeError:
            return None
    return tuple(batch.shape[1:])


@given(pairs(8, 30), convs(), pools())
def test_single_layers_agree_with_torch(size, conv, pool):
    settings = {name: value for name, value in vars(conv).items() if name != "channels"}
    assert shapes.conv_output_size(size, **settings) == torch_shape(size, [conv])[1:]
    assert shapes.pool_output_size(size, **vars(pool)) == torch_shape(size, [pool])[1:]


@given(stacks, pairs(0, 20))
def test_stacks_agree_with_torch(layers, extra):
    height, width = shapes.smallest_input(layers)
    size = (height + extra[0], width + extra[1])
    expected = torch_shape(size, layers)
    assert shapes.output_shape((1, *size), layers) == expected
    assert shapes.flattened_size((1, *size), layers) == torch.Size(expected).numel()


@given(stacks)
def test_nothing_below_the_smallest_input_is_accepted(layers):
    height, width = shapes.smallest_input(layers)
    assert torch_shape((height, width), layers)
    for smaller in [(height - 1, width), (height, width - 1)]:
        if min(smaller):
            assert torch_shape(smaller, layers) is None
            with pytest.raises(SettingsError, match=f"at least {height}×{width}"):
                shapes.output_shape((1, *smaller), layers)


@given(st.lists(st.tuples(pairs(1, 4), pairs(1, 3), pairs(1, 2)), min_size=1, max_size=3))
def test_receptive_field_is_what_the_gradient_reaches(settings):
    layers = [Conv(channels=1, kernel_size=k, stride=s, dilation=d) for k, s, d in settings]
    output = picture = torch.ones(1, 1, 90, 90, requires_grad=True)
    for kernel, stride, dilation in settings:
        output = nn.functional.conv2d(output, torch.ones(1, 1, *kernel), stride=stride, dilation=dilation)
    output[0, 0, 0, 0].backward()
    assert shapes.receptive_field(layers) == tuple((picture.grad[0, 0].nonzero().amax(0) + 1).tolist())


@given(pairs(1, 200), st.integers(1, 50))
def test_resize_agrees_with_torchvision(size, short_side):
    resized = Resize(short_side)(Image.new("L", size[::-1]))
    assert shapes.resize_size(size, short_side=short_side) == resized.size[::-1]


@given(pairs(1, 20), pairs(1, 20))
def test_center_crop_agrees_with_torchvision(size, crop):
    picture = torch.arange(1, size[0] * size[1] + 1).reshape(1, *size)
    assert crop_box(picture, *shapes.center_crop_box(size, crop=crop)).equal(CenterCrop(crop)(picture))


def test_one_number_in_gives_one_number_out():
    assert shapes.conv_output_size(32, kernel_size=5) == 28
    assert shapes.conv_output_size(7, kernel_size=3, stride=2, padding="same") == 4
    assert shapes.pool_output_size(7, kernel_size=2, ceil_mode=True) == 4
    assert shapes.conv_output_size(32, kernel_size=(5, 3)) == (28, 30)


@pytest.mark.parametrize(
    "wrong", [{"stride": 0}, {"padding": -1}, {"padding": "full"}, {"dilation": 1.5}, {"stride": (1, 1, 1)}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(SettingsError, match=next(iter(wrong))):
        shapes.conv_output_size(8, kernel_size=3, **wrong)
