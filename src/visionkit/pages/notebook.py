"""HTML fragments for `_repr_html_`. Their style reaches nothing else in the notebook."""

from collections.abc import Mapping, Sequence

from PIL import Image

from visionkit.pages.render import render


def gallery_html(title: str, facts: Mapping[str, str], pictures: Sequence[tuple[Image.Image, str]]) -> str:
    """A heading, a list of facts, and pictures with their captions."""
    return render("gallery.html", title=title, facts=facts, pictures=pictures)
