"""SmolVLM and Idefics3: square tiles row by row, then the whole picture."""

import math
from collections.abc import Iterator, Mapping

from torch import Tensor

from vauq_guard.images.attention import Grid
from vauq_guard.runner.hf.families.base import Family, Options, Size, as_rows, tiles_then_overview


class SmolVLM(Family):
    title = "SmolVLM and Idefics3"
    model_types = ("idefics3", "smolvlm")

    def usual_ceiling(self) -> int:
        """One tile for the two smallest models, whose tiles are the largest."""
        tiles = 1 if self.image_processor.max_image_size["longest_edge"] >= 512 else 7
        return tiles * int(self.processor.image_seq_len)

    def layouts(self, ceiling: int | None) -> Iterator[Options]:
        if self.image_processor.do_image_splitting:
            tile = self.image_processor.max_image_size["longest_edge"]
            own_edge = self.image_processor.size["longest_edge"]
            for edge in [own_edge, *range(own_edge - tile, tile, -tile)]:
                yield {"return_row_col_info": True, "size": {"longest_edge": edge}}
        yield {"return_row_col_info": True, "do_image_splitting": False}

    def grids(self, size: Size, options: Options) -> list[Grid]:
        width, height = size
        rows = columns = 1
        if "size" in options:
            _, rows, columns = self.image_processor.get_number_of_image_patches(
                height, width, options
            )
        return tiles_then_overview(rows, columns, math.isqrt(self.processor.image_seq_len))

    def features(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        # Tiles are square, so nothing is padded and the tower needs no mask.
        tiles = inputs["pixel_values"]
        # A CPU gains nothing from a batch of tiles, and would hold the activations of them all.
        groups = tiles.chunk(tiles.shape[1], dim=1) if tiles.is_cpu else [tiles]
        tower = self.model.model.get_image_features
        return [as_rows([as_rows(tower(group).pooler_output) for group in groups])]
