"""Qwen3-VL: Qwen2-VL's layout, and DeepStack features that join the first decoder layers."""

from collections.abc import Mapping

from torch import Tensor

from vauq_guard.runner.hf.families.base import as_rows
from vauq_guard.runner.hf.families.qwen2_vl import Qwen2VL


class Qwen3VL(Qwen2VL):
    title = "Qwen3-VL"
    model_types = ("qwen3_vl", "qwen3_vl_moe")

    def features(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        output = self.model.model.get_image_features(**inputs)
        return [as_rows(part) for part in (output.pooler_output, *output.deepstack_features)]
