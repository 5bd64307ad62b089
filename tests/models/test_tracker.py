import imperfect as make
import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from evslomo.core import gaps
from evslomo.models import build_model
from evslomo.models.catalogue import load_trained
from evslomo.models.tracker.patches import TrackedGap
from evslomo.models.tracker.rigid import rigidly
from evslomo.models.tracker.smoothing import smoothed
from evslomo.models.tracker.tracks import Tracks, track
from evslomo.simulation.clips import Shape
from evslomo.simulation.subjects import subject_clip

TIMES = np.linspace(0, 1, 65)


@pytest.mark.parametrize("delay_us", [0, 1500])
def test_a_swerving_ball_is_followed_both_ways_however_late_the_events(delay_us):
    def x_at(t):
        return 14 + 60 * t + 8 * np.sin(2 * np.pi * t)

    scene = make.ball(x_at)
    gap = TrackedGap.of(next(gaps(make.record(scene, make.watch(scene, delay_us=delay_us)))))
    points = np.array([[x_at(0), 40], [x_at(1), 40]])
    tracks = track(load_trained("tracker", "cpu"), gap, np.array([0, 1]), points)
    places, _, errors = tracks.at(TIMES)
    misses = np.hypot(places[..., 0] - x_at(TIMES)[:, None], places[..., 1] - 40)
    assert tracks.found.all()
    assert np.median(misses) < 0.6
    assert np.mean(misses < 3 * errors) > 0.9


def test_smoothing_removes_noise_and_keeps_a_bounce():
    truth = np.column_stack([100 * TIMES, 150 * np.abs(TIMES - 0.4), 0 * TIMES])
    looks = truth + np.random.default_rng(0).normal(0, 0.4, truth.shape)
    curve = smoothed(TIMES, looks, np.tile(np.eye(3) / 0.4**2, (len(TIMES), 1, 1)), 128)
    misses = np.abs(curve[::2] - truth)[:, :2]
    assert misses.mean() < 0.2
    assert misses.max() < 1.5


def test_a_hidden_point_is_carried_on_by_the_others_of_its_wheel():
    spokes = 20 * np.exp(2j * np.pi * np.arange(4) / 4)[:, None] * np.exp(2j * TIMES)
    truth = np.stack([spokes.real, spokes.imag], -1) + 50
    places, errors = truth.copy(), np.full(spokes.shape, 0.3)
    places[0, 25:40], errors[0, 25:40] = places[0, 25], 20
    angles = np.tile(2 * TIMES, (4, 1))
    fitted = rigidly(Tracks(np.zeros(4, int), places, angles, errors, np.ones(4, bool)))
    assert np.abs(fitted.places - truth).max() < 0.05
    assert fitted.errors[0, 32] < 1


@pytest.mark.parametrize(
    ("name", "config", "stage"), [("tracker", {}, ""), ("guided", {"subjects": 12}, "subjects")]
)
def test_the_tracker_and_the_painter_learn_from_simulated_subjects(name, config, stage):
    torch.manual_seed(0)
    model, rng = build_model(name, config), np.random.default_rng(3)
    objective = model.objective(stage)
    clips = (subject_clip([], Shape(64, 2, True, outer_events=False), rng) for _ in range(9))
    studied = next(filter(None, map(objective.study, clips)))  # the first with tracks
    batch = default_collate([objective.sample(studied, 32, rng) for _ in range(2)])
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(20):
        losses.append(sum(objective.losses(batch, 0).values()))
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert losses[-1] < losses[0] - 0.1
