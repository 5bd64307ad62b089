"""The HTML reports, as files in headless Chromium."""

import re
import shutil
from dataclasses import replace

import cv2
import imperfect as make
import numpy as np
import pytest
from scored_scenes import levels, swinging_ball

import evslomo

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

HOSTILE = '</script><script>document.title = "run"</script><img src=x>{{ 1 }}'
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture
def visit(browser):
    """Opens a file. Any error on the page, or request for anything else, fails the test."""
    page, complaints, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def go(path, place=""):
        page.goto(path.as_uri() + place)
        return page

    yield go
    page.close()
    assert complaints == []
    assert {url.partition(":")[0] for url in requests} <= {"file", "data"}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Cross-fades that are wrong by 4, 48 and 16 levels, and a second scene."""
    path = tmp_path_factory.mktemp("report") / "report.html"
    scenes = levels([100, 104, 148, 116, 100], HOSTILE), swinging_ball()
    evslomo.evaluate(*scenes, skips=[3], models=["fade", "edi"], report=path)
    return path


def colour(page, side):
    return page.evaluate(
        """async (side) => {
            const image = document.getElementById(`${side}-picture`);
            await image.decode();
            const canvas = new OffscreenCanvas(1, 1).getContext("2d");
            canvas.drawImage(image, 0, 0);
            return [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3);
        }""",
        side,
    )


def point_at(page, x, y):
    """Move the mouse to these shares of the stage."""
    page.locator("#stage").scroll_into_view_if_needed()
    box = page.locator("#stage").bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])


def drag(page, start, end):
    point_at(page, *start)
    page.mouse.down()
    point_at(page, *end)
    page.mouse.up()


def test_the_worst_frame_comes_first_and_keys_scrub(visit, report):
    page = visit(report)
    assert page.inner_text("#moment") == "Frame 2 at 0.020 s (1 of 3)"
    assert page.inner_text("#left-note") == "fade: 14.5 dB"
    assert (colour(page, "left"), colour(page, "right")) == ([100] * 3, [148] * 3)
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#moment") == "Frame 3 at 0.030 s (2 of 3)"
    page.keyboard.press("o")
    page.focus("#scrubber")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#moment") == "Frame 2 at 0.020 s (2 of 3)"
    assert page.locator(".cursor").first.get_attribute("x1") == "50%"
    page.locator("#ranked button").last.click()
    assert colour(page, "right") == [104] * 3


def test_error_maps_and_the_wipe(visit, report):
    page = visit(report)
    page.keyboard.press("e")
    assert colour(page, "left") == pytest.approx([252, 255, 164], abs=4)
    page.keyboard.press("]")
    clip = "getComputedStyle(document.getElementById('left-side')).clipPath"
    assert "45%" in page.evaluate(clip)
    drag(page, (0.1, 0.5), (0.3, 0.5))
    assert "70%" in page.evaluate(clip)


def test_each_scene_has_its_verdict_and_a_link_to_its_worst_frame(visit, report):
    page = visit(report)
    sections = page.locator("#verdict section")
    assert sections.locator("h3").all_inner_texts() == [HOSTILE, "ball", "Mean of 2 scenes"]
    assert "14.5 dB at worst" in sections.first.inner_text()
    rows = [row.split("\t") for row in page.locator("#scores tbody tr").all_inner_texts()]
    fade_db, edi_db = (float(row[4]) for row in rows if row[0] == "ball")
    assert sections.nth(1).locator(".gain").inner_text().split() == [
        f"{fade_db - edi_db:+.1f}",
        *("dB", "against", "edi"),
    ]
    assert "cross-fade" in page.inner_text("#models")

    page.keyboard.press("o")
    link = sections.nth(1).locator("a")
    link.click()
    expect(page.locator("#view")).to_have_value("ball, skip 3")
    assert page.inner_text("#left-note") == f"fade: {link.inner_text().removesuffix(' at worst')}"
    expect(page.locator("#stage")).to_be_in_viewport()


def test_after_back_the_selector_names_what_is_shown(visit, report, tmp_path):
    page, elsewhere = visit(report), tmp_path / "other.html"
    elsewhere.write_text("<p>another page")
    page.select_option("#view", "ball, skip 3")
    expect(page.locator("#pixel")).to_have_text("96 × 64 pixels")  # noqa: RUF001
    page.goto(elsewhere.as_uri())
    for title, size in (("ball, skip 3", "96 . 64"), (f"{HOSTILE}, skip 3", "16 . 16")):
        page.go_back()
        expect(page.locator("#pixel")).to_have_text(re.compile(size))
        assert page.input_value("#view") == title


def test_zoom_and_pan_name_the_pixel_and_the_crop(visit, report):
    page = visit(report, "#view=1&frame=2")
    point_at(page, 24.5 / 96, 48.5 / 64)
    assert page.inner_text("#point") == "--point 24,48@0.02"
    page.mouse.wheel(0, -200)
    expect(page.locator("#crop")).to_have_text("--crop 12,24,48,32")
    point_at(page, 24.5 / 96, 48.5 / 64)
    assert page.inner_text("#pixel") == "x 24, y 48"
    stage, picture = (page.locator(name).bounding_box() for name in ("#stage", "#left-picture"))
    assert picture["width"] == pytest.approx(2 * stage["width"], abs=1)
    assert stage["x"] - picture["x"] == pytest.approx(picture["width"] * 12.25 / 96, abs=2)

    drag(page, (0.9, 0.5), (0.65, 0.5))
    assert page.inner_text("#crop") == "--crop 24,24,48,32"
    page.keyboard.press("Shift+ArrowUp")
    assert page.inner_text("#crop") == "--crop 24,16,48,32"
    page.keyboard.press("0")
    assert page.inner_text("#crop") == ""
    page.keyboard.press("+")
    assert page.inner_text("#crop") == "--crop 24,16,48,32"


def test_brightening_doubles_what_is_on_the_screen(visit, report):
    page = visit(report)
    page.keyboard.press("b")
    png = np.frombuffer(page.locator("#stage").screenshot(), np.uint8)
    assert cv2.imdecode(png, cv2.IMREAD_GRAYSCALE)[50, 50] == pytest.approx(200, abs=2)


def test_sliders_and_the_table_keep_their_arrow_keys(visit, report):
    page = visit(report)
    moment = page.inner_text("#moment")
    for control in ("#wipe", ".scroll"):
        page.focus(control)
        page.keyboard.press("ArrowRight")
    assert (page.input_value("#wipe"), page.inner_text("#moment")) == ("51", moment)


def test_a_phone_scrolls_only_the_table_and_only_sideways(visit, report):
    page = visit(report)
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".scroll").evaluate("box => box.scrollHeight - box.clientHeight") == 0


def test_another_scene_plays_between_two_methods(visit, report):
    page = visit(report)
    page.select_option("#view", "ball, skip 3")
    expect(page.locator("#ranked button")).to_have_count(6)
    page.select_option("#right", "edi")
    assert page.inner_text("#right-note").startswith("edi: ")
    titles = page.locator("figcaption b:visible").all_inner_texts()
    assert titles == ["PSNR (dB)", "Event rate", "Sharpness pulse (dB)", "Noise pulse (dB)"]
    page.clock.install()
    page.clock.pause_at(2**32)
    page.keyboard.press("p")
    before = int(page.input_value("#scrubber"))
    page.clock.run_for(250)
    assert int(page.input_value("#scrubber")) == (before + 2) % 6
    page.keyboard.press("p")
    assert page.input_value("#order") == "score"


def test_a_name_stays_text(visit, report):
    page = visit(report)
    assert page.title() == "Evaluation of 2 scenes · evslomo"
    assert page.locator("#scores td").first.inner_text() == HOSTILE
    assert page.locator("#view option").first.inner_text() == f"{HOSTILE}, skip 3"


@pytest.mark.parametrize(
    "missing, layers",
    [
        ({}, ["frame", "event counts", "events", "events on the frame"]),
        ({"frames": None}, ["event counts", "events"]),
        ({"events": None}, ["frame"]),
        ({"frames": None, "events": levels([0]).events}, []),
    ],
)
def test_an_inspection_shows_what_there_is(visit, tmp_path, missing, layers):
    recording = replace(swinging_ball(), name=HOSTILE, **missing)
    evslomo.inspect(recording, report=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.inner_text("h1") == HOSTILE
    assert page.locator("#left option").all_inner_texts() == layers
    assert page.locator("figure").count() == ("events" in layers)


def test_an_inspection_marks_hot_pixels_and_lamps(visit, tmp_path):
    lamp = make.disc(20, 20, 8) > 0
    flickering = make.watch(make.lit(make.still(), lambda t: np.where(lamp, make.mains(t), 1)))
    recording = make.record(make.still(), make.with_hot_pixels(flickering, [(70, 40)]))
    evslomo.inspect(recording, report=tmp_path / "page.html", rig="none")
    page = visit(tmp_path / "page.html")
    page.locator("#stage").scroll_into_view_if_needed()
    marks = []
    for x, y in ((20.5, 20.5), (70.5, 40.5), (50, 50)):
        marks += page.locator("#stage").evaluate(
            """(stage, [x, y]) => {
                const { left, top, width, height } = stage.getBoundingClientRect();
                return [document.elementFromPoint(left + x * width, top + y * height).className];
            }""",
            [x / 96, y / 64],
        )
    assert marks == ["lamp", "hot", "sheet"]
    page.click("#hot-pixels button")
    assert page.inner_text("#pixel") == "x 70, y 40"
    assert page.inner_text("#crop") == "--crop 64,36,12,8"
