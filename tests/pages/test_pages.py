# ruff: noqa: F811
import base64
import io
import math

import numpy as np
import pytest
from browser import browser, scrolls_sideways, visit  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scored import HISTORY, evaluation_of

from visionkit import History
from visionkit.metrics.report import history_charts, write_report
from visionkit.metrics.verdict import verdict
from visionkit.pages.notebook import gallery_html
from visionkit.pages.render import brief_names, thumbnail
from visionkit.pages.report import TRAINING_REPORT, Mistake, overlay

HOSTILE = """"'></title></style><script>document.title='run'</script><img id=made src=x> {{ 7 * 7 }} 猫"""
PICTURE = Image.new("RGB", (300, 200), "grey")
HEAT = np.array([[0, 0, 1.0], [0, 0, 0]])


def report(folder, classes, text="plain", **changes):
    evaluation = evaluation_of(classes, caveat=text, left_out=[(text, "empty")])
    values = {
        "kind": TRAINING_REPORT,
        "evaluation": evaluation,
        "verdict": verdict(evaluation, data=text, model=text, in_training=True, tried_best=False),
        "subject": text,
        "recipe": text,
        "facts": {text: text},
        "class_counts": dict.fromkeys(classes, 30),
        "left_out": [(text, text), (text, "empty")],
        "history": HISTORY,
        "mistakes": [
            Mistake(
                image=PICTURE,
                heat=heat,
                name=text,
                truth=text,
                predicted=text,
                probability=0.9,
                explained=text,
                now=text,
            )
            for heat in [HEAT, None]
        ],
    }
    return write_report(folder / "报告.html", **(values | changes))


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent.trim())"
    return browser.execute_script(script, selector)


def test_the_report_shows_the_evaluation_and_needs_no_other_file(browser, tmp_path):
    classes = ["cat", "Cat", "dog"]
    evaluation = evaluation_of(classes)
    visit(browser, report(tmp_path, classes))
    assert texts(browser, ".score") == [f"{evaluation.accuracy:.1%}"]
    assert texts(browser, "#classes tbody th") == classes
    assert [int(cell or 0) for cell in texts(browser, ".matrix td")] == evaluation.confusion.ravel().tolist()
    assert len(texts(browser, "#recipe polyline")) == 5
    assert len(texts(browser, "#left-out tbody tr")) == 2
    assert browser.execute_script("return [...document.images].map(each => each.naturalWidth)") == [224] * 3
    assert browser.get_log("browser") == []  # the page's policy logs whatever it tries to fetch


def test_hostile_names_stay_text(browser, tmp_path):
    visit(browser, report(tmp_path, [HOSTILE, "a\u202eb\udcff"], HOSTILE))
    assert browser.title == "Training report"
    assert texts(browser, "script, #made") == []
    assert texts(browser, "#score .note") == [HOSTILE]
    assert texts(browser, "#classes tbody th") == [HOSTILE, r"a\u202eb\udcff"]


@pytest.mark.parametrize("width", [340, 1200])
def test_100_long_names_fit_the_window(browser, tmp_path, width):
    visit(browser, report(tmp_path, [f"{i}{'x' * 80}" for i in range(100)], "y" * 200), width=width)
    browser.find_element("css selector", "summary").click()
    assert len(texts(browser, "details tbody tr")) == 100
    assert not scrolls_sideways(browser)
    f1 = [float(cell[:-1]) for cell in texts(browser, "#classes td:nth-child(6)")]
    assert f1 == sorted(f1)
    assert len(f1) == 100


def test_a_phone_shows_every_number_and_whole_names(browser, tmp_path):
    classes = [f"Tomato___leaf_spot_caused_by_{cause}" for cause in ("fungus", "bacteria", "virus")]
    visit(browser, report(tmp_path, classes), width=360)
    cut = "return [...document.querySelectorAll(arguments[0])].filter(e => e.scrollWidth > e.clientWidth + 1).length"
    assert browser.execute_script(cut, "#classes .scroll, .number, .matrix span, #confusion .scroll, pre") == 0


def test_a_long_shared_opening_is_left_off_the_matrix():
    assert list(brief_names(["Tomato___spot", "Tomato___scab"]).values()) == ["…spot", "…scab"]
    assert list(brief_names(["class 1", "class 10", "c"]).values()) == ["class 1", "class 10", "c"]


def test_a_caption_says_what_the_map_shows_and_which_model_drew_it(tmp_path):
    story = {"truth": "metal", "predicted": "card", "explained": "card", "now": "metal"}
    mistake = Mistake(image=PICTURE, heat=HEAT, name="a.jpg", probability=0.9, **story)
    page = report(tmp_path, ["card", "metal"], mistakes=[mistake]).read_text("utf-8")
    assert "what speaks for card. The finished model gets it right." in page
    assert "with its picture held out" in page


def test_the_look_follows_the_colour_scheme(browser, tmp_path):
    page, reds = report(tmp_path, ["a", "b"]), []
    for scheme in ["light", "dark"]:
        visit(browser, page, scheme=scheme)
        reds.append(Image.open(io.BytesIO(browser.get_screenshot_as_png())).getpixel((2, 2))[0])
    assert reds[0] > 200 > 50 > reds[1]


def test_notebook_views_keep_their_style_and_text_to_themselves(browser, tmp_path):
    views = gallery_html(HOSTILE, {HOSTILE: HOSTILE}, [(PICTURE, HOSTILE)])
    views += evaluation_of([HOSTILE, "b"], caveat="Seen before.")._repr_html_()
    page = tmp_path / "notebook.html"
    page.write_text(f"<meta charset=utf-8><table><tr><td id=other>1</table>{views}", encoding="utf-8")
    visit(browser, page)
    assert texts(browser, "script, #made") == []
    assert texts(browser, "figcaption, .note") == [HOSTILE, "Seen before."]
    assert browser.find_element("id", "other").value_of_css_property("padding") == "1px"


def test_1000_classes_make_a_small_page(tmp_path):
    assert report(tmp_path, [f"class {i}" for i in range(1000)]).stat().st_size < 400_000


def test_a_recipe_without_epochs_still_has_the_roc_precision_and_coverage_curves(tmp_path):
    assert report(tmp_path, ["a", "b"], history=History()).read_text("utf-8").count("<polyline") == 3


def test_without_an_evaluation_the_report_says_so(tmp_path):
    page = report(tmp_path, ["cat", "dog"], evaluation=None, mistakes=[]).read_text("utf-8")
    assert "No pictures were held out" in page
    assert "<th>dog</th>" in page


@given(st.lists(st.floats(-1e30, 1e30) | st.just(math.nan), max_size=20))
def test_any_curve_stays_inside_its_chart(losses):
    charts = history_charts(History(running_loss=tuple(enumerate(losses, 1))))
    points = [point for chart in charts for point in chart.lines["training"]]
    assert len(points) == sum(map(math.isfinite, losses))
    assert all(0 <= x <= 100 and 0 <= y <= 100 for x, y in points)


def test_heat_falls_where_it_is():
    red = np.asarray(overlay(PICTURE, HEAT))[..., 0]
    assert red.shape == (200, 300)
    assert red[50, 250] > max(red[150, 250], red[50, 50]) + 100


def test_thumbnails_are_small_and_carry_no_metadata():
    strip = Image.new("RGBA", (5000, 1))
    strip.info["comment"] = b"private"
    encoded = base64.b64decode(thumbnail(strip).partition(",")[2])
    assert Image.open(io.BytesIO(encoded)).size == (224, 1)
    assert b"private" not in encoded
    assert (strip.size, strip.info) == ((5000, 1), {"comment": b"private"})
