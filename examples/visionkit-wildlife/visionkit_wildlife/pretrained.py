"""ResNet-18 with its ImageNet weights: frozen as a backbone, and trainable as an architecture."""

import visionkit as vk

WEIGHTS = "resnet18.tv_in1k"
PRESET = vk.transforms.squash(224) + vk.transforms.imagenet()


def resnet18(num_classes, channels=3, pretrained=True):
    import timm

    return timm.create_model(WEIGHTS, pretrained=pretrained, num_classes=num_classes, in_chans=channels)


FROZEN_RESNET18 = vk.Backbone(
    name="wild-resnet18",
    build=lambda: resnet18(num_classes=0),  # Without classes, it gives its 512 features.
    preset=PRESET,
    description="ResNet-18's features, from ImageNet",
)
RESNET18 = vk.Architecture(
    name="wild-resnet18",
    build=lambda num_classes, shape: resnet18(num_classes, shape[0], pretrained=False),
    build_pretrained=lambda num_classes, shape: resnet18(num_classes, shape[0]),
    preset=PRESET,
    description="ResNet-18, to fine-tune from ImageNet",
)
