"""Get a network and its pictures ready for the loop."""

from dataclasses import dataclass, replace

from torch import nn

from visionkit import transforms
from visionkit.data.reading import Pictures, read_pictures
from visionkit.models.catalogue import TIMM
from visionkit.models.cutting import cut_after_frozen
from visionkit.training.balancing import class_weights
from visionkit.training.feeds import ActivationFeed, Feed, FrozenFront, OwnTransformFeed, PixelFeed, mirror_of
from visionkit.training.job import Job
from visionkit.training.probing import fit_last_layer, light_is_harmless, mirror_is_harmless
from visionkit.training.side import Side
from visionkit.training.subject import Subject
from visionkit.transforms import Preset


@dataclass(frozen=True)
class Ready:
    fitted: Pictures
    held: Pictures
    preset: Preset | None
    trained: nn.Module
    """The network, or the part that follows its frozen layers where their output is cached."""
    train: Side
    val: Side
    probed: bool


def get_ready(job: Job, subject: Subject, device: str) -> Ready:
    fitted, held = job.held_out(*job.read(subject.preset))

    def side(pictures: Pictures, feed: Feed) -> Side:
        return Side(feed, job.labels(pictures), device, job.team)

    if (preset := subject.preset) is None:
        train, val = (side(each, OwnTransformFeed(each, subject.input_shape, device)) for each in (fitted, held))
        return Ready(fitted, held, None, subject.module, train, val, _probe(job, subject, subject.module, train))
    if preset.random_crop and job.val is None:
        held = read_pictures(held.dataset, preset.plain(), job.team)
    open_to_variation = preset.leaves_variation_open and job.settings.optimizer is None
    if open_to_variation and job.settings.model is None and not subject.pretrained:
        preset += transforms.digits() + Preset(light=None if light_is_harmless(fitted, job.labels(fitted)) else 0)
    pixels = PixelFeed(fitted, preset, device, subject.layout)
    val_pixels = PixelFeed(held, preset.plain(), device, subject.layout)
    front, trained = _cut(job, subject, pixels)
    if front:
        rows = front.rows(pixels)
        train, val = (
            side(fitted, ActivationFeed(rows, None, device)),
            side(held, ActivationFeed(front.rows(val_pixels), None, device)),
        )
    else:
        train, val = side(fitted, pixels), side(held, val_pixels)
    probed = _probe(job, subject, trained, train)
    to_test = probed and open_to_variation
    mirror_rows = front.rows(pixels, mirror=True) if front and (to_test or preset.mirror) else None
    if to_test:
        mirrored = ActivationFeed(mirror_rows, None, device) if mirror_rows else mirror_of(pixels)
        preset += Preset(mirror=mirror_is_harmless(trained, train, side(fitted, mirrored)))
    if preset.mirror:
        train = side(fitted, ActivationFeed(rows, mirror_rows, device) if front else replace(pixels, preset=preset))
    return Ready(fitted, held, preset, trained, train, val, probed)


def _cut(job: Job, subject: Subject, pixels: PixelFeed) -> tuple[FrozenFront | None, nn.Module]:
    """Caching pays on a CPU, where a mirror is the only variation, and where the disk has room."""
    frozen = any(not parameter.requires_grad for parameter in subject.module.parameters())
    only_mirrors = not replace(pixels.preset, mirror=None).varies
    if (
        frozen
        and only_mirrors
        and subject.provider == TIMM
        and pixels.device == "cpu"
        and (parts := cut_after_frozen(subject.module))
    ):
        front = FrozenFront(parts[0], pixels, job.team)
        if front.fits_the_disk(len(pixels.pictures)):
            return front, parts[1]
    return None, subject.module


def _probe(job: Job, subject: Subject, trained: nn.Module, train: Side) -> bool:
    """Someone who names an optimiser wants to see it do all the learning."""
    layers = [layer for layer in subject.module.modules() if isinstance(layer, nn.Linear)]
    if not (subject.new_last_layer and job.settings.optimizer is None and layers):
        return False
    return fit_last_layer(trained, layers[-1], train, class_weights(job.settings.balance, job.classes, train.labels))
