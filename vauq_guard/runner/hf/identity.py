"""Which model this is. A name is not enough: fine-tuning in place keeps the name."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import align_module_device
from huggingface_hub import try_to_load_from_cache

from vauq_guard.runner.protocol import ModelIdentity

_SAMPLES_PER_TENSOR = 256


def identify(model: Any) -> ModelIdentity:
    return ModelIdentity(
        name=model.name_or_path or type(model).__name__,
        architecture=model.config.model_type,
        revision=_hub_revision(model.name_or_path),
        weights=_fingerprint(model),
        precision=str(model.get_input_embeddings().weight.dtype).removeprefix("torch."),
    )


def _hub_revision(name: str) -> str | None:
    """The commit that the hub's cache holds under this name. A folder has none."""
    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:  # not a hub name
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def _fingerprint(model: torch.nn.Module) -> str:
    """A hash of a sample of every weight. Their names change between releases, so are left out."""
    digests = set()
    for module in model.modules():
        if not module._parameters:
            continue
        with align_module_device(module):  # fetches offloaded weights
            for weight in module.parameters(recurse=False):
                flat = weight.detach().flatten()
                sample = flat[:: len(flat) // _SAMPLES_PER_TENSOR | 1].to(torch.bfloat16)
                digests.add(hashlib.sha256(sample.float().cpu().numpy().tobytes()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]
