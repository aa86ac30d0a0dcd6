"""PEFT adapters: loading one onto its base model, and what is switched on."""

import re
import textwrap
from pathlib import Path
from typing import Any

import torch
from transformers.utils import find_adapter_config_file

from vauq_guard.errors import ModelError

_WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_EMBEDDINGS = ("embed_tokens.weight", "embed_tokens.base_layer.weight")


def is_adapter(name: str) -> bool:
    return find_adapter_config_file(name) is not None


def base_of(adapter: str) -> str:
    """The model that an adapter was trained on. A relative path may start beside the adapter."""
    base = _peft(adapter).PeftConfig.from_pretrained(adapter).base_model_name_or_path
    if not base:
        raise ModelError(
            f"The adapter '{adapter}' does not name its base model. "
            "Set base_model_name_or_path in its adapter_config.json."
        )
    beside = Path(adapter).parent / base
    if Path(base).is_absolute() and not Path(base).is_dir():
        raise ModelError(
            f"The adapter '{adapter}' names the base model '{base}', which is not on this machine. "
            "Set base_model_name_or_path in its adapter_config.json."
        )
    return str(beside) if beside.is_dir() and not Path(base).is_dir() else str(base)


def with_adapter(model: Any, adapter: str, renames: dict[str, str]) -> Any:
    peft = _peft(adapter)
    # PEFT would take the folder's name for one on the hub, and fetch that adapter.
    if Path(adapter).is_dir() and not any((Path(adapter) / own).is_file() for own in _WEIGHT_FILES):
        raise ModelError(f"The adapter '{adapter}' holds no {' or '.join(_WEIGHT_FILES)}.")
    if model._forward_pre_hooks:  # a compressed model unpacks its weights on its first call
        with torch.no_grad():
            model(input_ids=torch.zeros(1, 1, dtype=torch.long, device=model.device))
    weights = peft.load_peft_weights(adapter, device="cpu")
    for key, weight in weights.items():
        if key.endswith(_EMBEDDINGS):  # an adapter that added tokens holds the whole table
            model.resize_token_embeddings(len(weight), mean_resizing=False)
    is_renamed = any(re.search(pattern, key) for pattern in renames for key in weights)
    try:
        return peft.PeftModel.from_pretrained(
            model,
            adapter,
            strict_adapter_check="error",
            key_mapping=renames if is_renamed else None,
        )
    except (RuntimeError, ValueError) as error:
        cause = textwrap.shorten(str(error), 300)  # it lists every key
        raise ModelError(f"The adapter '{adapter}' does not fit its base model. {cause}") from error


def acts_outside_layers(model: Any) -> str | None:
    """The kind of adapter, if only PEFT's own wrapper can apply it."""
    for config in _configs(model).values():
        if config.is_prompt_learning:
            return str(config.peft_type.value).lower().replace("_", " ")
        if getattr(config, "alora_invocation_tokens", None):
            return "activated LoRA"
    return None


def adds_tokens(model: Any) -> bool:
    return any(config.is_prompt_learning for config in _configs(model).values())


def adapter_state(model: Any) -> list[object]:
    """Which adapters apply, and how strongly. It is quick, since each request reads it."""
    if not (configs := _configs(model)):
        return []
    state: list[object] = []
    if acts_outside_layers(model):
        state += (vars(model).get(name) for name in ("active_adapter", "_adapters_disabled"))
        state += (getattr(own, "alora_invocation_tokens", None) for own in configs.values())
    for module in model.modules():
        if "_disable_adapters" in vars(module):
            active = [] if module.disable_adapters else sorted(module.active_adapters)
            scaling = vars(module).get("scaling")
            scales = [scaling.get(name) for name in active] if isinstance(scaling, dict) else []
            state.append([active, scales, list(vars(module).get("merged_adapters", ()))])
    return state


def adapter_names(model: Any) -> set[str]:
    return set(_configs(model))


def _configs(model: Any) -> dict[str, Any]:
    configs = getattr(model, "peft_config", None)
    return configs if isinstance(configs, dict) else {}


def _peft(adapter: str) -> Any:
    try:
        import peft
    except ImportError as error:
        raise ModelError(f"'{adapter}' is a PEFT adapter. Run: pip install 'peft>=0.22'") from error
    return peft
