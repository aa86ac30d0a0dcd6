"""The language model's forward pass, driven layer by layer over the model's own modules.

Running the layers here leaves the caller's model unchanged, whatever attention it was loaded with.
It also lets the tokens of many requests share each matmul without padding.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from vauq_guard.errors import ModelError
from vauq_guard.runner.hf.devices import device_of, send
from vauq_guard.runner.hf.kernels import feed_forward, linear

# Each of these is run against transformers' own forward pass by the conformance suite.
_KNOWN_TYPES = (
    "llama",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "qwen2_vl_text",
    "qwen2_5_vl_text",
    "qwen3_vl_text",
    "qwen3_vl_moe_text",
    "gemma3_text",
)

Rotation = Mapping[str | None, Tensor]
"""For each kind of layer, the stacked cosines and signed sines: 2 x tokens x 1 x head size."""


class Layer:
    def __init__(self, index: int, module: Any, kind: str | None) -> None:
        self.index = index
        self.kind = kind
        self.device = device_of(module)
        self._module = module
        self._attention = attention = module.self_attn
        self.scale: float = attention.scaling
        self.head_size: int = attention.head_dim
        self.window: int | None = getattr(attention, "sliding_window", None)
        self._normalises_heads = hasattr(attention, "q_norm")
        self._normalises_outputs = hasattr(module, "post_feedforward_layernorm")

    def project(self, hidden: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each tokens x heads x head size."""
        attention, shape = self._attention, (hidden.shape[1], -1, self.head_size)
        hidden = self._module.input_layernorm(hidden)
        queries = linear(attention.q_proj, hidden).view(shape)
        keys = linear(attention.k_proj, hidden).view(shape)
        values = linear(attention.v_proj, hidden).view(shape)
        if self._normalises_heads:
            queries, keys = attention.q_norm(queries), attention.k_norm(keys)
        both = torch.cat([queries, keys], dim=1)
        cos, signed_sin = rotation.unbind()
        both = both * cos + both.roll(self.head_size // 2, -1) * signed_sin
        queries, keys = both.split_with_sizes([queries.shape[1], keys.shape[1]], dim=1)
        return queries, keys, values

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        layer = self._module
        update = linear(self._attention.o_proj, attended.reshape(1, hidden.shape[1], -1))
        if self._normalises_outputs:
            hidden = hidden + layer.post_attention_layernorm(update)
            update = feed_forward(layer.mlp, layer.pre_feedforward_layernorm(hidden))
            update = layer.post_feedforward_layernorm(update)
        else:
            hidden = hidden + update
            update = feed_forward(layer.mlp, layer.post_attention_layernorm(hidden))
        return hidden + update


class Decoder:
    def __init__(self, model: Any) -> None:
        self._text = text = model.get_decoder()
        model_type = text.config.model_type
        if model_type not in _KNOWN_TYPES:
            raise ModelError(f"Its language model, '{model_type}', is not a known one.")
        self._skipped = [model, model.model, text]
        self._skipped += (part for layer in text.layers for part in (layer, layer.self_attn))
        self._embedding = model.get_input_embeddings()
        self._head = model.get_output_embeddings()
        # Gemma 3 turns its local and its global layers at different rates.
        kinds = text.config.layer_types if model_type == "gemma3_text" else None
        self.layers = [
            Layer(index, module, kinds[index] if kinds else None)
            for index, module in enumerate(text.layers)
        ]
        self.device = device_of(self._embedding)
        self.dtype: torch.dtype = self._embedding.weight.dtype
        self.key_heads: int = text.config.num_key_value_heads
        self.context_length: int = text.config.max_position_embeddings
        self._norm_device, self._head_device = device_of(text.norm), device_of(self._head)

    def check_ids(self, ids: Tensor) -> None:
        """On a GPU, an id past the table would end the whole process."""
        if (last := int(ids.max())) >= (rows := len(self._embedding.weight)):
            raise ModelError(
                f"The tokenizer gave the id {last:,}, and the model has {rows:,} embeddings. "
                "Tokens were added to one and not the other."
            )

    def embed(self, ids: Tensor) -> Tensor:
        embeddings: Tensor = self._embedding(send(ids, self.device))
        return embeddings

    def rotation(self, positions: Tensor) -> Rotation:
        like = torch.empty(0, dtype=self.dtype, device=self.device)
        positions = send(positions, self.device).unsqueeze(-2)
        tables = {}
        for kind in {layer.kind for layer in self.layers}:
            cos, sin = self._text.rotary_emb(like, positions, *([kind] if kind else []))
            first, second = sin.chunk(2, dim=-1)
            tables[kind] = torch.cat([cos, torch.cat([-first, second], dim=-1)]).unsqueeze(2)
        return tables

    def run(
        self,
        embeddings: Tensor,
        rotation: Rotation,
        attend: Callable[[Layer, Tensor, Tensor, Tensor], Tensor],
        *,
        additions: Mapping[int, Tensor] | None = None,
        depth: int | None = None,
        after_layer: Callable[[int, Tensor], None] | None = None,
        outputs: Tensor | None = None,
    ) -> Tensor:
        """The hidden states after `depth` layers. `additions` join them after the given layers.

        With `outputs`, the last layer finishes those tokens alone, and only they are returned.
        """
        placed = functools.cache(lambda kind, device: send(rotation[kind], device))
        hidden = embeddings[None]
        layers = self.layers[:depth]
        for layer in layers:
            hidden = send(hidden, layer.device)
            projected = layer.project(hidden, placed(layer.kind, layer.device))
            attended = attend(layer, *projected)
            if outputs is not None and layer is layers[-1]:
                rows = send(outputs, layer.device)
                return layer.finish(hidden[:, rows], attended[rows])[0]
            hidden = layer.finish(hidden, attended)
            if additions and layer.index in additions:
                hidden = hidden + send(additions[layer.index], layer.device)
            if after_layer:
                after_layer(layer.index, hidden[0])
        return hidden[0]

    def logits(self, hidden: Tensor) -> Tensor:
        """Raw logits in float32, whatever the model's dtype."""
        normalised = self._text.norm(send(hidden, self._norm_device))
        return linear(self._head, send(normalised, self._head_device)[None])[0].float()

    def warn_of_skipped_hooks(self) -> None:
        for module in self._skipped:
            hooks = (*module._forward_pre_hooks.values(), *module._forward_hooks.values())
            if any(not getattr(own, "__module__", "").startswith("transformers.") for own in hooks):
                warnings.warn(
                    f"vauq-guard calls the parts of {type(module).__name__} directly, "
                    "so the forward hooks on it do not run.",
                    stacklevel=2,
                )
                return
