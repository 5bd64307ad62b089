from dataclasses import replace

import pytest
import torch
from model_clips import stirred, wave_clip
from torch.utils.data import default_collate

from evslomo.core import InputError, Size
from evslomo.models.papers.time_lens import TimeLens


@torch.no_grad()
def test_each_module_can_be_the_output():
    model = stirred(TimeLens())
    state = model.prepare(wave_clip(Size(16, 12)).gap)
    stages = model.stages(**default_collate([model.inputs(state.gap)(0.5)]))
    assert len({frame.sum().item() for frame in stages.values()}) == 4
    for name, frame in stages.items():
        model.config = replace(model.config, stage=name)
        torch.testing.assert_close(model.render(state, [0.5]), frame.clamp(0, 1), atol=1e-3, rtol=0)


def test_an_unknown_stage_is_refused():
    with pytest.raises(InputError, match="synthesis"):
        TimeLens(TimeLens.Config(stage="blend"))
