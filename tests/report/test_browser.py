"""The HTML reports, as files in headless Chromium."""

import shutil
from dataclasses import replace

import pytest
from scored_scenes import levels, swinging_ball

import evslomo
from evslomo.report.html import inspection_report

sync_api = pytest.importorskip("playwright.sync_api")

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

    def go(path):
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert complaints == []
    assert len([url for url in requests if not url.startswith("data:")]) == 1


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
    clip = "getComputedStyle(document.getElementById('left-picture')).clipPath"
    assert "45%" in page.evaluate(clip)
    width = page.locator("#stage").bounding_box()["width"]
    page.click("#wipe", position={"x": width / 2, "y": 30})
    assert "50%" in page.evaluate(clip)


def test_another_scene_plays_between_two_methods(visit, report):
    page = visit(report)
    page.select_option("#view", "ball, skip 3")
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
    inspection_report(evslomo.inspect(recording), recording, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.inner_text("h1") == HOSTILE
    assert page.locator("#left option").all_inner_texts() == layers
    assert page.locator("figure").count() == ("events" in layers)
