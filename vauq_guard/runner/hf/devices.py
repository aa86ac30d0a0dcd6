"""Where tensors live, and moving them without making the host wait."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


def device_of(module: nn.Module) -> torch.device:
    """Where a module computes. With accelerate's offloading, its weights rest elsewhere."""
    for part in module.modules():
        device = getattr(getattr(part, "_hf_hook", None), "execution_device", None)
        if device is not None:
            return torch.device(device)
    return next(module.parameters()).device


def send(tensor: Tensor, device: torch.device) -> Tensor:
    # A copy towards the CPU must finish before it is read.
    return tensor.to(device, non_blocking=device.type == "cuda")


def indices(values: Sequence[int], device: torch.device) -> Tensor:
    return send(torch.tensor(values, dtype=torch.long), device)


def runs_ahead(device: torch.device) -> bool:
    """Whether the host can queue more work before it reads a result."""
    return device.type == "cuda"


def read_later(tensor: Tensor) -> Callable[[], list[int]]:
    """Start a copy to the host. Reading it waits for that copy alone, not for later work."""
    if not tensor.is_cuda:
        return tensor.tolist
    copy = tensor.to("cpu", non_blocking=True)
    copied = torch.cuda.current_stream(tensor.device).record_event()

    def read() -> list[int]:
        copied.synchronize()
        return copy.tolist()

    return read
