"""Where half precision pays."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def fast_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 arithmetic; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    wide = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and torch.cpu._is_avx512_bf16_supported()


def half_precision(
    device: torch.device, wanted: bool | None = None
) -> AbstractContextManager[object]:
    """Run convolutions in bfloat16 if `wanted`, by default where that is faster."""
    enabled = fast_bfloat16(device) if wanted is None else wanted
    return torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext()


def working_type(tensor: Tensor) -> torch.dtype:
    """The type in which the next convolution will take a tensor."""
    kind = tensor.device.type
    lowered = kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)
    return torch.bfloat16 if lowered else tensor.dtype
