"""A visionkit plugin for wildlife pictures. Every visionkit command imports it, so it imports no torch."""

import visionkit as vk
from visionkit_wildlife.camera_traps import CAMERA_TRAPS
from visionkit_wildlife.inaturalist import INATURALIST
from visionkit_wildlife.pretrained import FROZEN_RESNET18, RESNET18


def build_resnet8(num_classes, input_shape):
    from visionkit_wildlife.resnet import resnet8

    return resnet8(input_shape[0], num_classes)


RESNET8 = vk.Architecture(
    name="wild-resnet8",
    build=build_resnet8,
    input_shape=(3, 64, 64),
    description="A small residual network, to train from scratch",
)


@vk.hookimpl
def visionkit_architectures():
    return [RESNET8, RESNET18]


@vk.hookimpl
def visionkit_backbones():
    return [FROZEN_RESNET18]


@vk.hookimpl
def visionkit_crawlers():
    return [INATURALIST]


@vk.hookimpl
def visionkit_label_formats():
    return [CAMERA_TRAPS]
