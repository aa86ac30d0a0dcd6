"""LLaVA-1.5: one grid over the centre of the picture. The sides of a wide one are never seen."""

from vauq_guard.images.attention import Grid
from vauq_guard.runner.hf.families.base import Family, Options, Size


class Llava(Family):
    title = "LLaVA-1.5"
    model_types = ("llava",)

    def grids(self, size: Size, options: Options) -> list[Grid]:
        width, height = size
        settings = self.image_processor
        # The original recipe, which some conversions keep, pads to a square before the resize.
        spanned_side = max(size) if getattr(settings, "do_pad", False) else min(size)
        pixels_per_input = spanned_side / settings.size["shortest_edge"]
        seen_width, seen_height = settings.crop_size["width"], settings.crop_size["height"]
        margin_x = (1 - seen_width * pixels_per_input / width) / 2
        margin_y = (1 - seen_height * pixels_per_input / height) / 2
        patch = self.processor.patch_size
        region = (margin_x, margin_y, 1 - margin_x, 1 - margin_y)
        return [Grid(seen_height // patch, seen_width // patch, region)]
