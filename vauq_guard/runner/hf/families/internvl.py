"""InternVL3 and 3.5: tiles in the arrangement nearest to the picture's shape, then a thumbnail."""

import math
from collections.abc import Iterator

from vauq_guard.images.attention import Grid
from vauq_guard.runner.hf.families.base import Family, Options, Size, tiles_then_overview


class InternVL(Family):
    title = "InternVL3 and 3.5"
    model_types = ("internvl",)

    def usual_ceiling(self) -> int:
        return 7 * int(self.processor.image_seq_length)  # three tiles by two, and the thumbnail

    def layouts(self, ceiling: int | None) -> Iterator[Options]:
        for tiles in range(self.image_processor.max_patches, 0, -1):
            least = min(tiles, self.image_processor.min_patches)
            yield {"crop_to_patches": True, "min_patches": least, "max_patches": tiles}

    def grids(self, size: Size, options: Options) -> list[Grid]:
        # Imported late, since it needs torchvision.
        from transformers.models.got_ocr2.image_processing_got_ocr2 import get_optimal_tiled_canvas

        tile = self.image_processor.size
        columns, rows = get_optimal_tiled_canvas(
            size[::-1],
            (tile["height"], tile["width"]),
            options["min_patches"],
            options["max_patches"],
        )
        return tiles_then_overview(rows, columns, math.isqrt(self.processor.image_seq_length))
