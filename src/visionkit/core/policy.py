"""Every threshold of the automatic recipe, with where it came from."""

from dataclasses import dataclass

from visionkit import transforms


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Sizes are sides in pixels, and errors are shares of the held-out pictures."""

    size: int = 224
    """What the backbones were trained at."""
    fast_size: int = 160
    """Half the work, for about a point of accuracy."""
    tiny_size: int = 48
    """Digits and icons. Up to here, a small network from scratch can beat pretrained features."""
    enlarged_size: int = 112
    """MobileNet needs this much to see anything, and enlarging a tiny picture further adds nothing."""
    strong_size: int = 192
    """SigLIP's. Of the ways to save a quarter of its work, a smaller picture lost least on held-out clusters.
    It still added a seventh to their loss, so where scenes repeat, and new ones are the risk, SigLIP gets `size`."""
    least_strong_size: int = 144
    """Below this, SigLIP's lead over MobileNet fades. Thumbnails have no more detail to give it."""
    thumbnail_size: int = 128
    wide_ratio: float = 1.6
    """Cameras give 4:3 and 3:2, which backbones are used to seeing squashed. A longer picture keeps its shape."""
    widest_ratio: float = 3.0

    good_enough: float = 0.005
    """With fewer errors on held-out clusters, counting one more for chance, a second backbone has nothing to gain."""
    errors_caught: float = 0.95
    """Of the cheap head's errors on held-out clusters, the share that the strong backbone must get to see. From 0.9
    up, the cascade was within half a point of it on the training pictures of five sets; 0.75 lost a point."""
    least_doubted: float = 0.25
    """An easy set has too few errors to place a threshold by."""
    most_doubted: float = 0.6
    """A cascade must save nearly half of the time of a prediction to be worth any error."""
    repeats_factor: float = 3.5
    """Leaving out look-alikes multiplied the errors by 13 on shop displays, and by at most 2 on five other sets."""
    repeats_gap: float = 0.02
    """A smaller difference in the score is not worth a caution."""
    each_class: int = 20
    """The strong head gets at least this many pictures of each class; most of its gain comes from the first few."""
    fewest_for_a_cascade: int = 400
    """A smaller set takes seconds whole, and has too few errors to place a threshold by."""
    most_for_a_cascade: float = 0.75
    """Where a larger share of the pictures is hard, sparing the rest saves too little to be worth any error."""
    most_strong: int = 6000
    """The most that are solved exactly. It bounds the strong backbone's time, however large the set."""
    clear_gain: float = 0.03
    """A slower model must lower the held-out loss by this share."""

    try_from_scratch: float = 0.015
    """With fewer errors, a tenth of the pictures is too few to tell which model is better."""
    scratch_suits: float = 0.6
    """A network from scratch with this share of the frozen model's errors shows that pretraining doesn't help."""
    tune_on_a_gpu: float = 0.015
    """There it takes seconds. It has never been measured."""
    tune_on_a_cpu: float = 0.25
    """On our sets tuning never beat the head, so it is kept for pictures that pretrained features plainly miss."""
    each_class_to_tune: int = 50

    seconds_for_torch: float = 15
    """Under a time limit, importing torch and training a little takes at least this."""
    seconds_to_prepare: float = 90
    """Under a shorter time limit, a backbone that still has to be downloaded or converted is left out."""

    def is_tiny(self, size: tuple[int, int]) -> bool:
        return max(size) <= self.tiny_size


POLICY = Policy()


def usual_preset(size: tuple[int, int], side: int = POLICY.size) -> transforms.Preset:
    """The whole picture in about `side`² pixels, for pictures of this usual height and width."""
    if POLICY.is_tiny(size):
        return transforms.squash(min(side, POLICY.enlarged_size)) + transforms.imagenet()
    ratio = min(max(size) / min(size), POLICY.widest_ratio)
    stretch = ratio**0.5 if ratio > POLICY.wide_ratio else 1
    sides = (16 * round(side / stretch / 16), 16 * round(side * stretch / 16))
    return transforms.squash(sides if size[0] < size[1] else sides[::-1]) + transforms.imagenet()
