"""What every trainable model in the table must do."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from model_clips import stirred, wave_clip
from torch.utils.data import default_collate

from evslomo.core import Events, Frame, Size
from evslomo.models import MODELS, build_model, load_model
from evslomo.models.catalogue import weights_bytes

TRAINABLE = [name for name, place in MODELS.items() if place.startswith(("guided", "papers"))]
SIZE = Size(24, 24)


@pytest.fixture(params=TRAINABLE)
def model(request):
    return build_model(request.param)


def samples(model, clip, count, crop=16):
    objective, rng = model.objective(""), np.random.default_rng(0)
    studied = objective.study(clip)
    return [objective.sample(studied, crop, rng) for _ in range(count)]


@torch.no_grad()
def frames(model, gap, fractions):
    return np.array(model.images(model.prepare(gap), fractions, gap.first.image), float)


def error(model, clip):
    made = frames(model, clip.gap, [clip.gap.fraction(truth.time_us) for truth in clip.truths])
    return np.abs(made - [truth.image for truth in clip.truths]).mean()


def test_every_parameter_gets_a_gradient(model):
    losses = (
        stirred(model)
        .objective("")
        .losses(default_collate(samples(model, wave_clip(SIZE), 2)), 0.5)
    )
    sum(losses.values()).backward()
    idle = [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()]
    assert not idle
    assert all(p.grad.isfinite().all() for p in model.parameters())


@torch.no_grad()
def test_a_sample_does_not_depend_on_its_batch(model):
    stirred(model)
    [a], [b] = (samples(model, wave_clip(SIZE, seed=seed), 1) for seed in (0, 2))
    alone_a, alone_b, together = (
        model.objective("").losses(default_collate(batch), 0.5) for batch in ([a], [b], [a, b])
    )
    for name, loss in together.items():
        torch.testing.assert_close(loss, (alone_a[name] + alone_b[name]) / 2, rtol=1e-3, atol=0)


def test_a_frame_does_not_depend_on_the_other_times_asked_for(model):
    gap = wave_clip(SIZE).gap
    together = frames(stirred(model), gap, [0.2, 0.7])
    assert np.abs(together[1] - frames(model, gap, [0.7])[0]).max() <= 1


def test_it_overfits_a_tiny_clip(model):
    clip = wave_clip(Size(16, 16))
    clip = replace(clip, truths=clip.truths[1:2])
    before, batch = error(model, clip), samples(model, clip, 40)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    for step, sample in enumerate(batch):
        optimizer.param_groups[0]["lr"] = 2e-3 * min((step + 1) / 10, 1 - step / len(batch))
        sum(model.objective("").losses(default_collate([sample]), 0.5).values()).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert error(model, clip) < 0.6 * before


def deep(gap):
    keys = {name: getattr(gap, name) for name in ("before", "first", "last", "after")}
    return replace(gap, **{k: Frame(f.time_us, f.image * np.uint16(257)) for k, f in keys.items()})


def fractional(gap):
    events = gap.events
    return replace(
        gap, events=Events.from_arrays(events.x + 0.3, events.y - 0.2, events.t, events.p)
    )


GAPS = {
    "grey": lambda: wave_clip(SIZE, colour=False).gap,
    "odd size": lambda: wave_clip(Size(37, 19)).gap,
    "tiny": lambda: wave_clip(Size(3, 2)).gap,
    "coarse events": lambda: wave_clip(Size(37, 19), Size(9, 5)).gap,
    "finer events": lambda: wave_clip(SIZE, Size(30, 30)).gap,
    "fractional events": lambda: fractional(wave_clip(SIZE).gap),
    "no events": lambda: replace(wave_clip(SIZE).gap, events=Events.concatenate([])),
    "mask": lambda: replace(wave_clip(SIZE).gap, mask=np.tri(24, dtype=bool)),
    "first gap": lambda: replace(wave_clip(SIZE).gap, before=None),
    "last gap": lambda: replace(wave_clip(SIZE).gap, after=None),
    "16 bits": lambda: deep(wave_clip(SIZE).gap),
}


@pytest.mark.parametrize("kind", GAPS)
@torch.no_grad()
def test_untrained_it_starts_from_the_key_frames_of_any_gap(model, kind):
    gap = GAPS[kind]()
    made = model.images(model.prepare(gap), [0.001, 0.5, 0.999], gap.first.image)
    assert {(image.shape, image.dtype) for image in made} == {
        (gap.first.image.shape, gap.first.image.dtype)
    }
    for image, key in ((made[0], gap.first.image), (made[2], gap.last.image)):
        assert np.abs(image.astype(float) - key).mean() < 0.02 * np.iinfo(key.dtype).max


@pytest.mark.parametrize("colour", [True, False])
def test_fine_and_coarse_events_train_in_one_batch(model, colour):
    clips = [wave_clip(SIZE, grid, colour) for grid in (SIZE, Size(6, 6))]
    batch = default_collate([samples(model, clip, 1)[0] for clip in clips])
    with torch.autocast("cpu", torch.bfloat16):
        assert sum(model.objective("").losses(batch, 0.5).values()).isfinite()


def test_its_weight_file_gives_the_same_frames(model, tmp_path):
    path, gap = tmp_path / "weights.safetensors", wave_clip(SIZE).gap
    path.write_bytes(weights_bytes(stirred(model).half().float(), {}))
    assert np.array_equal(frames(load_model(path, "cpu"), gap, [0.5]), frames(model, gap, [0.5]))
