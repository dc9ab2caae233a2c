"""The named presets."""

from collections.abc import Callable

from visionkit.base.text import did_you_mean
from visionkit.errors import SettingsError
from visionkit.transforms.preset import Preset

Size = int | tuple[int, int]


def _sides(size: Size) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, size)


def squash(size: Size) -> Preset:
    """Stretch the whole picture to a square of this size, or to a height and width."""
    return Preset(size=_sides(size), fit="squash", random_crop=False)


def crop(size: Size) -> Preset:
    """Resize the short side to fit, and keep the centre."""
    return Preset(size=_sides(size), fit="crop", random_crop=False)


def random_crop(size: Size) -> Preset:
    """Like `crop`, but training keeps a random part."""
    return Preset(size=_sides(size), fit="crop", random_crop=True)


def pad(size: Size) -> Preset:
    """Fit the whole picture in, keeping its shape, with black bars."""
    return Preset(size=_sides(size), fit="pad", random_crop=False)


def own_size() -> Preset:
    """Keep the training pictures' usual size. Any picture of another size is squashed to it."""
    return Preset(fit="own", random_crop=False)


def grey() -> Preset:
    """One grey channel."""
    return Preset(grey=True)


def unit() -> Preset:
    """Scale values to 0 to 1."""
    return Preset(mean=(0.0,), std=(1.0,))


def imagenet() -> Preset:
    """Scale values by ImageNet's mean and deviation."""
    return Preset(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def shear(degrees: float = 10) -> Preset:
    """In training, slant each picture."""
    return Preset(shear=degrees)


def rotate(degrees: float = 10) -> Preset:
    """In training, turn each picture."""
    return Preset(rotate=degrees)


def zoom(share: float = 0.2) -> Preset:
    """In training, zoom each picture in or out."""
    return Preset(zoom=share)


def shift(share: float = 0.1) -> Preset:
    """In training, move each picture."""
    return Preset(shift=share)


def mirror() -> Preset:
    """In training, swap left and right in half of the pictures."""
    return Preset(mirror=True)


def light(share: float = 0.2) -> Preset:
    """In training, change each picture's brightness and contrast."""
    return Preset(light=share)


def digits() -> Preset:
    """Augmentation that keeps digits and text readable: slight moves and light, and never a mirror."""
    return Preset(shift=0.1, zoom=0.1, rotate=4, shear=4, light=0.5, mirror=False)


def none() -> Preset:
    """No augmentation in training."""
    return Preset(random_crop=False, shear=0, rotate=0, zoom=0, shift=0, mirror=False, light=0)


_BY_NAME: dict[str, Callable[..., Preset]] = {
    make.__name__: make
    for make in (
        *(squash, crop, random_crop, pad, own_size, grey, unit, imagenet),
        *(shear, rotate, zoom, shift, mirror, light, digits, none),
    )
}


def parse(text: str) -> Preset:
    """Read presets by name, as in `"squash:64 + grey + zoom:0.2"`. A size may be `HEIGHTxWIDTH`."""
    preset = Preset()
    for part in text.split("+"):
        name, _, value = part.strip().replace("-", "_", 1).partition(":")
        if name not in _BY_NAME:
            advice = did_you_mean(name, _BY_NAME) or f" There are: {', '.join(_BY_NAME)}."
            raise SettingsError(f"There is no preset named {name!r}.{advice}")
        try:
            preset += _BY_NAME[name](_number(value)) if value else _BY_NAME[name]()
        except SettingsError:
            raise
        except (TypeError, ValueError):
            raise SettingsError(f"Can't read {part.strip()!r}. Write it like squash:64, zoom:0.2 or grey.") from None
    return preset


def _number(text: str) -> object:
    if "x" in text:
        return tuple(map(int, text.split("x")))
    return int(text) if text.isdigit() else float(text)
