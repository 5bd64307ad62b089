"""Adapting a model to one camera."""

import logging
from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.staging import check_output, staged
from evslomo.models import Model, load_model
from evslomo.models.catalogue import weights_bytes
from evslomo.rig import Rig, aligned
from evslomo.training import adapt as tuning

log = logging.getLogger("evslomo")


def adapt(
    recording: Recording,
    output: str | Path | None = None,
    *,
    minutes: float = 5,
    model: str | Path | Model = "guided",
    device: str | None = None,
    rig: str | Path | Rig = "auto",
    overwrite: bool = False,
) -> tuple[Model, tuning.Outcome]:
    """Tune a model on a recording for `minutes`; returns the model to use, and how it went.

    Only a tuned model that wins on withheld frames is returned and written to `output`, a
    .safetensors file for later recordings from that camera. Otherwise the model is as it was.
    """
    inputs = [model] if isinstance(model, str | Path) else []
    if output is not None:
        if Path(output).suffix != ".safetensors":
            raise InputError(
                f"{output} is no name for a weight file.", "Give one that ends in .safetensors."
            )
        check_output(output, overwrite, inputs=inputs)
    loaded = model if isinstance(model, Model) else load_model(model, device)
    result, outcome = tuning.adapt(loaded, aligned(recording, rig), minutes)
    log.info(str(outcome))
    if outcome.kept and output is not None:
        with staged(output, overwrite, inputs=inputs) as partial:
            partial.write_bytes(weights_bytes(result, result.provenance))
        log.info(f"For later recordings from this camera, pass --model {output}")
    return result, outcome
