"""Adapting a model to one camera."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from evslomo.api.open import as_recording
from evslomo.api.read_options import ReadOptions
from evslomo.core import InputError, Recording
from evslomo.io.staging import check_output, staged
from evslomo.models import Model, load_model
from evslomo.models.catalogue import model_files, weights_bytes
from evslomo.pipeline.fingerprint import fingerprint
from evslomo.rig import Rig, aligned
from evslomo.training import adapt as tuning

log = logging.getLogger("evslomo")
Source = str | Path | Recording


def adapt(
    recording: Source | Sequence[Source],
    output: str | Path | None = None,
    *,
    minutes: float = 5,
    model: str | Path | Model = "guided",
    device: str | None = None,
    rig: str | Path | Rig = "auto",
    overwrite: bool = False,
) -> tuple[Model, tuning.Outcome]:
    """Tune a model for `minutes` on one camera's recordings; returns the model, and how it went.

    Only a tuned model that wins on withheld frames is returned and written to `output`, a
    .safetensors file for later recordings from that camera. Otherwise the model is as it was.
    If the same call has written `output` before, that model is returned without tuning again.
    """
    sources = [recording] if isinstance(recording, Source) else recording
    recordings = [as_recording(source, ReadOptions()) for source in sources]
    original, read = load_model(model, device), [*recordings, *model_files(model), rig]
    request = _request(original, recordings, minutes)
    if output is not None:
        if Path(output).suffix != ".safetensors":
            raise InputError(
                f"{output} is no name for a weight file.", "Give one that ends in .safetensors."
            )
        if not overwrite and (earlier := _earlier_result(Path(output), original, request)):
            log.info(f"Using {output}, which is adapted to this already.")
            return earlier
        check_output(output, overwrite, *read)

    tuned, outcome = tuning.adapt(original, [aligned(each, rig) for each in recordings], minutes)
    log.info(str(outcome))
    if not outcome.kept or output is None:
        return tuned, outcome
    about = tuned.provenance | {"adapted_for": request, "outcome": json.dumps(asdict(outcome))}
    with staged(output, overwrite, *read) as draft:
        draft.write_bytes(weights_bytes(tuned, about))
    log.info(f"For later recordings from this camera, pass --model {output}")
    return tuning.reloaded(Path(output), original), outcome


def _request(model: Model, recordings: Sequence[Recording], minutes: float) -> str:
    """A digest of what is asked for. A recording counts by its frames' times and first frame."""
    streams = [recording.key_frames for recording in recordings]
    frames = [(stream.times_us, next(iter(stream)).image) for stream in streams]
    return fingerprint(model.state_dict(), model.delay_us, frames, float(minutes))


def _earlier_result(
    output: Path, original: Model, request: str
) -> tuple[Model, tuning.Outcome] | None:
    try:
        saved = tuning.reloaded(output, original)
    except InputError:
        return None
    if saved.provenance.get("adapted_for") != request:
        return None
    return saved, tuning.Outcome(**json.loads(saved.provenance["outcome"]))
