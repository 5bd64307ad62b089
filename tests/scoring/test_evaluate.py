import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scored_scenes import levels, swinging_ball
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import evslomo
from evslomo.core import Events, EventStream, FrameStream, InputError, InputWarning, Recording, Size
from evslomo.io.images import write_image, write_images
from evslomo.models.baselines import Fade
from evslomo.scoring import run


def db(error):
    return 20 * math.log10(255 / error)


def test_scores_are_means_over_the_withheld_frames():
    # Key frames 100, 103 and 100 fade through 101, 102 and back. The last frame goes unused.
    recording = levels([100, 102, 104, 103, 106, 109, 100, 0])
    [result] = evslomo.evaluate(recording, skips=[2], models=["fade"]).results
    assert result.per_frame["frame"].tolist() == [1, 2, 4, 5]
    assert result.per_frame["psnr"] == pytest.approx([db(1), db(2), db(4), db(8)])
    assert result.scores.psnr == pytest.approx(db(8**0.5))
    assert result.scores.mse == pytest.approx(85 / 4 / 255**2)
    assert result.by_place("psnr") == pytest.approx([db(2), db(4)])


def test_scores_agree_with_scikit_image_on_the_frames_that_interpolate_gives():
    recording = swinging_ball()
    keys = replace(recording, frames=recording.frames.select([0, 4, 8]))
    truths = recording.frames.select([1, 2, 3, 5, 6, 7])
    made = evslomo.interpolate(keys, times=truths.times_us, model="edi")
    pairs = [(truth.image, frame.image) for truth, frame in zip(truths, made, strict=True)]
    _, result = evslomo.evaluate(recording, skips=[3], models=["flow", "edi"]).results
    assert result.per_frame["psnr"] == pytest.approx([peak_signal_noise_ratio(*p) for p in pairs])
    assert result.per_frame["ssim"] == pytest.approx(
        [structural_similarity(*pair, channel_axis=2) for pair in pairs]
    )


def test_deep_frames_are_scored_at_8_bits():
    images = [np.full((16, 16), value, np.uint16) for value in (0x8000, 0x8580, 0x8200)]
    with pytest.warns(InputWarning, match="no events"):
        evaluation = evslomo.evaluate(
            Recording.from_arrays(images, [0, 500, 1000]), skips=[1], models=["fade"]
        )
    assert evaluation.results[0].scores.psnr == pytest.approx(db(4))


def test_alignment_and_the_pipeline_are_given_only_key_frames(monkeypatch):
    given = []

    def spying(function):
        def spy(recording, *args):
            given.append(recording.frames.times_us.tolist())
            return function(recording, *args)

        return spy

    monkeypatch.setattr(run, "aligned", spying(run.aligned))
    monkeypatch.setattr(run, "gaps", spying(run.gaps))
    evslomo.evaluate(swinging_ball(), skips=[3], models=["edi"])
    assert given == [[0, 40_000, 80_000]] * 2


def test_a_cross_fade_of_noise_pulses_by_3_db_in_the_middle():
    images = np.random.default_rng(0).integers(80, 176, (9, 130, 130), np.uint8)
    recording = replace(levels([0]), frames=FrameStream.from_arrays(images, 1000 * np.arange(9)))
    [result] = evslomo.evaluate(recording, skips=[3], models=["fade"], rig="none").results
    swing = np.mean([result.by_place("sharpness_db"), result.by_place("noise_db")], axis=0)
    assert swing == pytest.approx(10 * np.log10([10 / 16, 1 / 2, 10 / 16]), abs=0.25)
    assert 3 < result.scores.pulse_db < 3.8


@pytest.mark.parametrize("protocol, error", [("default", 4), ("full-size", 2)])
def test_the_overall_mean_weighs_scenes_or_frames(protocol, error):
    scenes = levels([0, 16, 0]), levels([0, 1, 0, 1, 0, 1, 0])
    evaluation = evslomo.evaluate(*scenes, skips=[1], models=["fade"], protocol=protocol)
    assert evaluation.scenes == ["levels", "levels (2)"]
    [overall] = evaluation.overall()
    assert (overall.scores.frames, overall.scores.psnr) == (4, pytest.approx(db(error)))


def test_a_scene_is_left_out_of_skips_that_it_is_too_short_for():
    with pytest.warns(InputWarning, match="too few for skip 7"):
        evaluation = evslomo.evaluate(levels([0] * 5), models=["fade"])
    assert ([result.skip for result in evaluation.results], evaluation.failures) == ([1, 3], {})
    with pytest.warns(InputWarning), pytest.raises(InputError, match="smaller --skip"):
        evslomo.evaluate(levels([0] * 5), skips=[7], models=["fade"])


def test_a_crash_in_one_scene_spares_the_others():
    class Fragile(Fade):
        def prepare(self, gap):
            return 1 // int(gap.first.image.max()) and gap

    scenes = levels([0, 0, 0], "black"), levels([1, 3, 1], "grey")
    evaluation = evslomo.evaluate(*scenes, skips=[1], models=[Fragile()])
    assert evaluation.scenes == ["grey"]
    assert "Could not score black: ZeroDivisionError" in evaluation.trouble()


def test_memory_does_not_hold_the_frames():
    def peak(count):
        def read(indices):
            return (np.full((120, 160), n % 2, np.uint8) for n in indices)

        frames = FrameStream(1000 * np.arange(count), np.zeros(count, int), Size(160, 120), read)
        tracemalloc.start()
        evslomo.evaluate(
            replace(levels([0]), frames=frames), skips=[1], models=["fade"], rig="none"
        )
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(3)
    assert peak(701) - peak(101) < 600 * 120 * 160 / 10


def test_memory_follows_the_events_of_one_gap(monkeypatch):
    """Events of 13 bytes are made as they are read, 50,000 between two recorded frames."""
    size, each, skip = Size(64, 48), 50_000, 7

    def peak(gap_count):
        count = gap_count * (skip + 1) + 1

        def read(span):
            for n in range(max(span.start_us // each, 0), min(span.end_us // each + 1, count - 1)):
                x, y = np.random.default_rng(n).integers([[64], [48]], size=(2, each))
                yield Events.from_arrays(x, y, n * each + np.arange(each), x >= 0).during(span)

        images = [np.full(size.shape, n, np.uint8) for n in range(count)]
        frames = FrameStream.from_arrays(images, each * np.arange(count))
        tracemalloc.start()
        evslomo.evaluate(
            Recording("dense", frames, EventStream(size, read)), skips=[skip], rig="none"
        )
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most / (each * (skip + 1))

    monkeypatch.setattr(run, "_EVENTS_AHEAD", each)  # so that these count as dense
    peak(1)
    assert peak(10) < min(1.2 * peak(4), 6 * 13)  # bytes for each event of one scored gap


def test_frames_too_small_to_score_are_refused_by_their_size():
    dots = replace(
        levels([0]), frames=FrameStream.from_arrays(np.zeros((3, 1, 1), "u1"), [0, 50, 99])
    )
    with pytest.raises(InputError, match="frames of 1x1; scoring needs 7x7"):
        evslomo.evaluate(dots, skips=[1])


def test_the_models_share_one_reading_of_the_events():
    recording, spans = swinging_ball(), []

    def read(span):
        spans.append(span)
        return recording.events.read(span)

    def reads(*models):
        spans.clear()
        counted = replace(recording, events=replace(recording.events, read=read))
        evslomo.evaluate(counted, skips=[3], models=models, rig="none")
        return len(spans)

    assert reads("edi", "flow", "fade") == reads("edi")


def test_a_measure_of_ones_own_is_averaged_like_the_others():
    def bias(image, truth):
        return image.mean() - truth.mean()

    scenes = levels([0, 8, 0]), levels([0, 1, 0, 3, 0])
    evaluation = evslomo.evaluate(*scenes, skips=[1], models=["fade"], measures=[bias])
    _, second = evaluation.records()
    assert [frame["bias"] for frame in second["per_frame"]] == [-1, -3]
    assert (second["bias"], second["overall"]["bias"]) == (-2, -5)
    with pytest.raises(InputError, match="have psnr already"):
        evslomo.evaluate(*scenes, models=["fade"], measures={"psnr": bias})


class TestAnotherToolsFolder:
    recording = levels([10, 20, 30, 40, 50, 60])

    def score(self, folder, values, shape=(16, 16, 3)):
        folder.mkdir(parents=True, exist_ok=True)
        for n, value in enumerate(values):
            write_image(np.full(shape, value, np.uint8), folder / f"frame{5 * n}.png")
        return evslomo.evaluate(self.recording, skips=[1], models=["fade"], folders=[folder])

    @pytest.mark.parametrize("values", [[22, 44], [0, 22, 0, 44, 0], [0, 22, 0, 44, 0, 0]])
    def test_by_order(self, tmp_path, values):
        _, result = self.score(tmp_path / "fade", values).results
        assert (result.method.name, result.method.parameters) == ("fade (2)", None)
        assert result.per_frame["psnr"] == pytest.approx([db(2), db(4)])

    def test_by_time(self, tmp_path):
        (tmp_path / "timestamp.txt").write_text("5000\n10001\n29999\n")
        _, result = self.score(tmp_path, [0, 22, 44]).results
        assert result.per_frame["psnr"] == pytest.approx([db(2), db(4)])
        (tmp_path / "timestamp.txt").write_text("5000\n10000\n25000\n")
        with pytest.raises(
            InputError, match="lacks 1 of the 2 withheld frames' times, first 30000"
        ):
            self.score(tmp_path, [0, 22, 44])

    def test_what_could_be_misread_is_refused(self, tmp_path):
        with pytest.raises(InputError, match="4 images, but there are 2 withheld frames, or 5"):
            self.score(tmp_path / "short", [0] * 4)
        with pytest.raises(InputError, match="is 32x16 but the frames are 16x16"):
            self.score(tmp_path / "padded", [0, 0], (16, 32))
        with pytest.raises(InputError, match="single --skip"):
            evslomo.evaluate(self.recording, folders=[tmp_path])

    def test_several_scenes_have_a_subfolder_each(self, tmp_path):
        write_images(levels([0, 7, 0]).frames, tmp_path / "a")
        scenes = levels([0, 5, 0], "a"), levels([0, 5, 0], "b")
        evaluation = evslomo.evaluate(*scenes, skips=[1], models=["fade"], folders=[tmp_path])
        assert [r.scores.psnr for r in evaluation.results] == pytest.approx([db(5), db(2)])
        assert "not a folder of images" in evaluation.failures["b"]
