import json
import shutil

import pytest
import tagged
from browser import browser, scrolls_sideways, visit  # noqa: F401
from data_files import labels_of, put, scene, write
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import visionkit as vk
from visionkit.audit import review

DECISIONS = "visionkit-decisions.json"


class Page:
    """The review page, as its user handles it."""

    def __init__(self, chromium, folder):
        self.chromium, self.path, self.downloads = chromium, folder / "page.html", folder / "downloads"
        behaviour = {"behavior": "allow", "downloadPath": str(self.downloads)}
        chromium.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)

    def open(self, data, **options):
        vk.check(data, page=self.path, **options)
        visit(self.chromium, self.path)

    def all(self, selector):
        return self.chromium.find_elements("css selector", selector)

    @property
    def tally(self):
        return self.all("#tally")[0].text

    def tile(self, name, section="section"):
        return next(tile for tile in self.all(f"{section} .tile") if name in tile.text)

    def click(self, name, action, section="section"):
        button = self.tile(name, section).find_element("css selector", f"[data-action={action}]")
        self.chromium.execute_script("arguments[0].scrollIntoView({block: 'center'})", button)
        button.click()

    def press(self, *keys):
        ActionChains(self.chromium).send_keys(*keys).perform()

    def move_download_to(self, target):
        file = self.downloads / target.name
        WebDriverWait(self.chromium, 10, 0.05).until(lambda _: file.exists() and file.stat().st_size)
        file.replace(target)
        return {each.pop("name"): each for each in json.loads(target.read_bytes())["decisions"]}


@pytest.fixture
def page(browser, tmp_path):  # noqa: F811
    yield Page(browser, tmp_path)
    assert not browser.get_log("browser")


@pytest.fixture
def untidy(photos):
    """Besides the wrong label, the tiny pictures `disc/tiny0.png` to `disc/tiny2.png`."""
    for number in range(3):
        with Image.open(photos / f"disc/{number}.png") as image:
            image.rotate(90).resize((10 + number, 10 + number)).save(photos / f"disc/tiny{number}.png")
    return photos


def assert_applied(root):
    data = vk.open_dataset(root)
    labels = labels_of(data)
    assert labels["disc/wrong.png"] == labels["disc/tiny2.png"] == "stripes"
    assert data.kept == {"disc/tiny0.png"}
    assert "disc/tiny1.png" not in labels
    assert (root / "disc/tiny1.png").is_file()


def test_deciding_by_mouse(page, untidy, weights):
    page.open(untidy, weights=weights)
    page.click("wrong.png", "accept")
    page.click("tiny0.png", "keep")
    page.click("tiny1.png", "drop")
    page.click("tiny2.png", "relabel")
    page.all("#choices button")[1].click()
    assert page.tally == "1 kept, 1 dropped, 2 relabelled (not saved)"
    page.all("#save")[0].click()
    page.move_download_to(untidy / DECISIONS)
    assert_applied(untidy)


def test_deciding_by_keyboard(page, untidy, weights):
    page.open(untidy, weights=weights)
    page.press(Keys.RIGHT, "a", "d", "u", "k", "d", "r", Keys.ESCAPE, "r", "STR", Keys.ENTER, "s")
    page.move_download_to(untidy / DECISIONS)
    assert_applied(untidy)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_saving_again_loses_nothing(page, untidy, tmp_path, elsewhere):
    earlier = {
        "disc/3.png": {"action": "drop"},
        "disc/4.png": {"action": "keep"},
        "disc/5.png": {"action": "relabel", "label": "stripes"},
        "of another table.png": {"action": "drop"},
    }
    file = tmp_path / "mine.json" if elsewhere else untidy / DECISIONS
    listed = [{"name": name, **each} for name, each in earlier.items()]
    write(file, json.dumps({"format": 1, "decisions": listed}))
    shutil.copy(untidy / "disc/5.png", untidy / "stripes/twin.png")
    page.open(vk.open_dataset(untidy, decisions=file if elsewhere else None), weights=tmp_path / "nowhere")
    page.click("disc/5.png", "keep")
    page.click("tiny0.png", "drop")
    page.press("s")
    expected = earlier | {"disc/tiny0.png": {"action": "drop"}}
    assert page.move_download_to(file) == expected

    visit(page.chromium, page.path)
    page.click("tiny1.png", "keep")
    page.press("s")
    assert page.move_download_to(file) == expected | {"disc/tiny1.png": {"action": "keep"}}


def test_an_earlier_decision_can_be_taken_back(page, tmp_path):
    root = put(tmp_path / "data", "1.jpg", "2.jpg")
    write(root / DECISIONS, '{"format": 1, "decisions": [{"name": "1.jpg", "action": "drop"}]}')
    page.open(root)
    page.all("#decisions button")[0].click()
    page.press("s")
    assert page.move_download_to(root / DECISIONS) == {}
    assert len(vk.open_dataset(root)) == 2


def test_names_and_labels_stay_text(page, tmp_path):
    label, name = "</script><b id=x>'\"{{猫}}", "猫 & 'it' \u202e.jpg"
    root = put(tmp_path / "data", name, "2.jpg", "3.jpg")
    quoted = label.replace('"', '""')
    table = write(root / "labels.csv", f'file,label\n{name},a\n{name},b\n2.jpg,"{quoted}"\n3.jpg,a')
    page.open(table, weights=tmp_path / "nowhere")
    page.press(Keys.RIGHT, "r", "<", Keys.ENTER, "s")
    page.move_download_to(root / DECISIONS)
    assert labels_of(vk.open_dataset(table))[name] == label
    assert not page.all("#x")
    visit(page.chromium, page.path, width=360)
    assert not scrolls_sideways(page.chromium)


def test_long_lists_are_capped_and_keep_the_odd_one_out(page, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "MOST_PICTURES", 3)
    data = vk.open_dataset([scene(0, (4, 4))] * 20, labels=["a"] * 19 + ["odd"])
    page.open(data, weights=tmp_path / "nowhere")
    assert len(page.all("#tiny .tile")) == 3
    assert "the first 3 of 20" in page.all("#tiny")[0].text
    group = page.all("#conflicts .group")[0].text
    assert "odd" in group
    assert "and 14 more" in group


def test_deciding_on_tags(page, tmp_path, weights):
    table = tagged.table(tmp_path / "data", 96, {3: "blue", 8: "yellow", 9: "red"})
    page.open(table, weights=weights)
    assert "add blue, remove red" in page.tile("9.png").text
    page.click("3.png", "accept")
    page.click("8.png", "accept")
    page.click("9.png", "relabel")
    page.press("red", Keys.ENTER, "bl", Keys.ENTER, "yel", Keys.ENTER, Keys.ENTER, "s")
    page.move_download_to(table.with_name(DECISIONS))
    tags = {sample.name: sample.tags for sample in vk.open_dataset(table).samples}
    assert [tags[f"{number}.png"] for number in (3, 8, 9)] == [("blue", "red"), (), ("blue", "yellow")]


@pytest.fixture
def doubled(photos):
    """The picture with the wrong label has a copy."""
    with Image.open(photos / "disc/wrong.png") as image:
        image.save(photos / "disc/x.bmp")
    return photos


def test_deciding_on_copies_neither_erases_nor_hides_a_doubt(page, doubled, weights):
    page.open(doubled, weights=weights)
    page.click("wrong.png", "keep", "#copies")
    assert page.tally == "0 kept, 0 dropped, 0 relabelled"
    assert [each.text for each in page.all("#viewer h3")] == ["Examples of disc", "Examples of stripes"]
    assert len(page.all("#examples img")) == 8
    page.press("a")
    for action in ("keep", "drop", "keep"):
        page.click("wrong.png", action, "#copies")
    page.all(".best")[0].click()
    assert page.tally == "0 kept, 1 dropped, 1 relabelled (not saved)"
    page.click("wrong.png", "drop")
    page.chromium.switch_to.alert.dismiss()
    page.press("s")
    assert page.move_download_to(doubled / DECISIONS) == {
        "disc/wrong.png": {"action": "relabel", "label": "stripes"},
        "disc/x.bmp": {"action": "drop"},
    }


def test_marks_outlive_a_reload_another_tab_and_another_check(page, untidy):
    page.open(untidy)
    page.click("tiny0.png", "drop")
    visit(page.chromium, page.path)
    assert page.tally == "0 kept, 1 dropped, 0 relabelled (not saved)"
    first = page.chromium.current_window_handle
    page.chromium.switch_to.new_window("tab")
    visit(page.chromium, page.path)
    page.click("tiny1.png", "keep")
    page.chromium.close()
    page.chromium.switch_to.window(first)
    WebDriverWait(page.chromium, 10, 0.05).until(lambda _: page.tally.startswith("1 kept"))
    page.press("s")
    assert len(page.move_download_to(untidy / DECISIONS)) == 2
    page.click("tiny2.png", "drop")
    page.open(untidy)
    assert page.tally == "1 kept, 2 dropped, 0 relabelled (not saved)"
    page.all("#undo")[0].click()
    assert page.tally.startswith("1 kept, 1 dropped")


def test_slips_of_the_hand_decide_nothing(page, untidy):
    page.open(untidy)
    visit(page.chromium, page.path, width=420, height=520)
    page.press(Keys.RIGHT, Keys.DOWN)
    assert "tiny2.png" in page.chromium.switch_to.active_element.text
    page.chromium.execute_script("scrollTo(0, 0)")
    page.press("d")
    page.press("r", "stirpes", Keys.ENTER)
    assert page.tally == "0 kept, 0 dropped, 0 relabelled"
    page.all("#choices button")[2].click()
    page.click("tiny0.png", "drop")
    take_back = page.all("#decisions button")[0]
    page.chromium.execute_script("arguments[0].scrollIntoView({block: 'center'})", take_back)
    ActionChains(page.chromium).double_click(take_back).perform()
    assert page.tally == "0 kept, 0 dropped, 1 relabelled (not saved)"
