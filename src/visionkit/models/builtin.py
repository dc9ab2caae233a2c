"""The built-in networks."""

from visionkit.core.architecture import Architecture
from visionkit.models.convnets import ConvNet, CutNormal, Shrink
from visionkit.plugins.hooks import hookimpl
from visionkit.shapes import Conv, Pool

POOL = Pool()
POOL_UP = Pool(ceil_mode=True)


def _valid(channels: int, kernel_size: int) -> Conv:
    return Conv(channels=channels, kernel_size=kernel_size)


def _same(channels: int) -> Conv:
    return Conv(channels=channels, kernel_size=3, padding=1)


LENET5 = ConvNet(layers=(_valid(6, 5), POOL, _valid(16, 3), POOL), dense=(120, 84))
LENET_WIDE = ConvNet(layers=(_valid(6, 5), POOL, _valid(16, 5), POOL), dense=(800, 120))
VGG_MINI = ConvNet(layers=(_valid(32, 5), POOL, _valid(64, 5), POOL, _valid(128, 5), POOL), dense=(512,))
CONVNET3 = ConvNet(
    layers=(_same(32), POOL_UP, _same(32), POOL_UP, _same(64), POOL_UP),
    dense=(1024,),
    dropout=0.3,
    initial=CutNormal(deviation=0.05, limit=0.1, bias=0.05),
)
SMALL_NET = ConvNet(
    layers=(_same(24), POOL_UP, _same(48), POOL_UP, _same(64), _same(96), POOL_UP),
    dropout=0.2,
    batch_norm=True,
    shrink=Shrink(layers=(_same(96), POOL_UP), largest_side=6),
)


@hookimpl
def visionkit_architectures() -> list[Architecture]:
    return [
        Architecture(name=name, build=network.build, input_shape=input_shape, description=description)
        for name, network, input_shape, description in [
            ("lenet5", LENET5, (1, 24, 32), "Two convolutions and two small dense layers, for digits"),
            ("lenet-wide", LENET_WIDE, (3, 84, 84), "Two convolutions and two wide dense layers"),
            ("vgg-mini", VGG_MINI, (1, 64, 64), "Three 5×5 convolutions and a dense layer"),
            ("convnet3", CONVNET3, (3, 64, 64), "Three 3×3 convolutions and a dense layer with dropout"),
            ("small-net", SMALL_NET, (3, 32, 32), "Four convolutions with batch norm, for tiny pictures"),
        ]
    ]
