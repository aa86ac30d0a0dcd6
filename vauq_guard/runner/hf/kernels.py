"""Matmuls for a few tokens on a CPU.

BLAS libraries share a matmul between threads badly when it has few rows, which is nearly all of a
language model's work on a short answer. Giving each thread its own slice of the weights is the same
arithmetic in another order, on the same memory.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

_FEWEST_WEIGHTS = 2**17
_MOST_TOKENS = 192  # from here on, the library's own matmul is as fast
_MOST_TOKENS_AS_COLUMNS = 4


def linear(module: nn.Module, inputs: Tensor) -> Tensor:
    """`module(inputs)`, for inputs of 1 x tokens x features."""
    if type(module) is nn.Linear and is_plain(module) and _splitting_pays(module.weight, inputs):
        slices = math.gcd(module.out_features, torch.get_num_threads())
        if slices > 1:
            return split_matmul(inputs, module.weight, module.bias, slices)
    outputs: Tensor = module(inputs)
    return outputs


def feed_forward(mlp: Any, inputs: Tensor) -> Tensor:
    """`mlp(inputs)`. A mixture of experts has no `gate_proj`, and runs as it is."""
    if inputs.is_cpu and is_plain(mlp) and hasattr(mlp, "gate_proj"):
        gate = mlp.act_fn(linear(mlp.gate_proj, inputs))
        return linear(mlp.down_proj, gate * linear(mlp.up_proj, inputs))
    outputs: Tensor = mlp(inputs)
    return outputs


def split_matmul(inputs: Tensor, weight: Tensor, bias: Tensor | None, slices: int) -> Tensor:
    tokens = inputs.shape[1]
    weights, repeated = weight.view(slices, -1, weight.shape[1]), inputs.expand(slices, -1, -1)
    if 1 < tokens <= _MOST_TOKENS_AS_COLUMNS:
        outputs = torch.bmm(weights, repeated.mT).permute(2, 0, 1).contiguous()
    else:
        outputs = torch.bmm(repeated, weights.mT).transpose(0, 1)
    outputs = outputs.reshape(1, tokens, -1)
    return outputs if bias is None else outputs.add_(bias)


def is_plain(module: nn.Module) -> bool:
    """Whether calling the module runs its class's `forward` and nothing else."""
    return not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def _splitting_pays(weight: Tensor, inputs: Tensor) -> bool:
    return (
        type(weight) is nn.Parameter  # quantised weights are subclasses
        and weight.is_cpu
        and weight.dtype == torch.float32
        and weight.numel() >= _FEWEST_WEIGHTS
        and weight.is_contiguous()
        and inputs.shape[1] <= _MOST_TOKENS
    )
