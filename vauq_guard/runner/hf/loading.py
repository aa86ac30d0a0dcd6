"""Loading a model onto the right device, in the right dtype."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from vauq_guard.errors import GuardError, InputError, ModelError, suggest
from vauq_guard.runner.hf.families import family_of

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load(name: str, device: object, dtype: object) -> tuple[Any, Any]:
    """The model and its processor."""
    target = pick_device(device)
    chosen = pick_dtype(dtype, target)
    # accelerate spreads the model over every GPU, and offloads what does not fit.
    device_map = "auto" if device == "auto" and target.type != "cpu" else {"": target}
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        family_of(config.model_type)  # before the weights are downloaded
        processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)
        model = AutoModelForImageTextToText.from_pretrained(
            name,
            dtype=chosen,
            device_map=device_map,
            attn_implementation="sdpa",
            trust_remote_code=False,
        )
    except GuardError:
        raise
    except ImportError as error:
        raise ModelError(
            f"'{name}' needs the 'families' extra. Run: pip install torchvision num2words\n"
            f"{str(error).strip()}"
        ) from error
    except Exception as error:  # the hub, the file readers and torch share no base class
        raise ModelError(
            f"Cannot load the model '{name}'. Check its name or folder. {error}"
        ) from error
    return model, processor


def pick_device(device: object) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if device == "auto":
        return accelerator or torch.device("cpu")
    try:
        target = torch.device(str(device))
    except RuntimeError:
        raise InputError(
            f"Unknown device '{device}'. Use 'auto', 'cpu', or one such as 'cuda:1'."
        ) from None
    if target.type != "cpu":
        present = accelerator is not None and accelerator.type == target.type
        if not present or (target.index or 0) >= torch.accelerator.device_count():
            raise InputError(f"This machine has no device '{device}'. Use 'auto' or 'cpu'.")
    return target


def pick_dtype(dtype: object, device: torch.device) -> torch.dtype:
    if dtype == "auto":
        return torch.bfloat16 if has_bfloat16(device) else torch.float32
    name = str(dtype).removeprefix("torch.")
    if name not in _DTYPES:
        raise InputError(f"Unknown dtype '{dtype}'. {suggest(name, ['auto', *_DTYPES])}")
    return _DTYPES[name]


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is several times slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return False
