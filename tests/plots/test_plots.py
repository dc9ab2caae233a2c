from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image
from scored import HISTORY, evaluation_of

from visionkit import History, ImageDataset, Sample, plots, transforms
from visionkit.errors import SettingsError

COLOURS = {"red": (255, 0, 0), "$x^$": (0, 0, 255)}


@pytest.fixture
def data(tmp_path):
    """One picture of each colour, and a broken one."""
    (tmp_path / "broken.jpg").write_text("no picture")
    samples = [
        Sample(path=None, label=label, name=label, picture=Image.new("RGB", (30, 20), colour))
        for label, colour in COLOURS.items()
    ]
    return ImageDataset([*samples, Sample(path=tmp_path / "broken.jpg", label="red", name="broken.jpg")])


def drawn(figure):
    """The figure's axes, once it has been drawn as a notebook draws it."""
    assert figure._repr_png_().startswith(b"\x89PNG")
    return figure.axes


def test_batch_pairs_pictures_with_their_labels_and_names_the_unreadable(data, capsys):
    shown = {axes.get_title(): tuple(axes.images[0].get_array()[0, 0]) for axes in drawn(plots.batch(data))}
    assert shown == COLOURS
    assert "broken.jpg" in capsys.readouterr().err


def test_batch_shows_what_the_preset_makes(data):
    preset = transforms.squash(8) + transforms.grey()
    for figure in [plots.batch(data, preset, count=1), plots.batch(data.with_transform(preset), count=1)]:
        (axes,) = figure.axes
        pixels = axes.images[0].get_array()
        assert pixels.shape == (8, 8, 3)
        assert np.ptp(pixels) == 0


def test_predictions_stand_beside_the_truth(data):
    red = SimpleNamespace(caption="red", probability=0.9, error=None)
    axes = drawn(plots.predictions(data, [red, red, SimpleNamespace(caption=None, probability=None, error="broken")]))
    assert [each.get_title() for each in axes] == ["red 90%\ntrue: red", "red 90%\ntrue: $x^$", "unreadable\ntrue: red"]
    assert axes[0].title.get_color() != axes[1].title.get_color()


def test_class_counts_before_and_after(data):
    (axes,) = drawn(plots.class_counts(data, after={"red": 7, "$x^$": 5}))
    assert [label.get_text() for label in axes.get_yticklabels()] == ["$x^$", "red"]
    assert [bar.get_width() for bar in axes.patches] == [1, 2, 5, 7]


def test_very_many_classes_show_the_largest_and_smallest():
    (axes,) = plots.class_counts({str(count): count for count in range(1000)}).axes
    assert {bar.get_width() for bar in axes.patches} == {*range(60), *range(940, 1000)}


def test_curves_draw_the_history():
    loss, accuracy, running = drawn(plots.curves(HISTORY))
    assert loss.lines[0].get_xydata().tolist() == [[1, 1], [2, 0.5], [4, 0.25]]
    assert accuracy.lines[1].get_ydata()[0] == 0.4
    assert running.lines[0].get_xdata().tolist() == [5, 15]


def test_confusion_has_true_classes_in_rows_and_leaves_settings_alone():
    before = matplotlib.rcParams["font.family"], matplotlib.rcParams["text.parse_math"]
    evaluation = evaluation_of(["a", "$x^$", "c"], caveat="Seen before.")
    figure = plots.confusion(evaluation)
    counts = np.zeros((3, 3))
    for text in drawn(figure)[0].texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    assert (counts == evaluation.confusion).all()
    assert "Seen before." in figure.get_suptitle()
    assert before == (matplotlib.rcParams["font.family"], matplotlib.rcParams["text.parse_math"])


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_names_have_glyphs():
    if not set(plots._CHINESE_FONTS) & set(font_manager.get_font_names()):
        pytest.skip("no Chinese font is installed")
    assert drawn(plots.class_counts({"阳台": 3}))[0].get_yticklabels()[0].get_text() == "阳台"


def test_curves_show_each_class_with_its_area():
    evaluation = evaluation_of(["a", "$x^$", "_c"])
    (axes,) = drawn(plots.roc(evaluation))
    assert sorted(text.get_text() for text in axes.get_legend().get_texts()) == sorted(
        f"{name}: area {score.roc_auc:.3f}" for name, score in evaluation.per_class.items()
    )
    (line,) = plots.precision_recall(evaluation, "a").axes[0].lines
    assert line.get_xydata()[-1] == pytest.approx([1, 1 / 3])


def test_long_names_that_differ_in_the_middle_are_told_apart():
    names = [f"{'a' * 15}{middle}{'b' * 15}" for middle in "xy"]
    assert [each.get_text() for each in plots.class_counts(dict.fromkeys(names, 1)).axes[0].get_yticklabels()] == names


def test_what_cannot_be_drawn_is_refused(data):
    with pytest.raises(SettingsError, match="no epochs"):
        plots.curves(History())
    with pytest.raises(SettingsError, match="0 predictions for 3 pictures"):
        plots.predictions(data, [])
    with pytest.raises(SettingsError, match="from 1 to 256"):
        plots.batch(data, count=0)
