"""Peak memory against stock `generate`, weights included. Each side has a process. Linux only."""

import argparse

from PIL import Image

from benchmarks.baselines import Stock
from benchmarks.processes import in_fresh_process, peak_mebibytes
from vauq_guard.cli.options import DEFAULT_MODEL
from vauq_guard.runner.hf.loading import load


def _measure(model: str, guarded: bool, tiled: bool) -> float:
    stock = Stock(*load(model, "cpu", "auto"), {"do_image_splitting": tiled}, max_new_tokens=16)
    pair = Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 99), "What is in the picture?"
    if guarded:
        return peak_mebibytes(lambda: stock.guarded(None if tiled else 64).ask(*pair))
    return peak_mebibytes(lambda: stock.answer([pair]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    model = parser.parse_args().model
    for title, tiled in (("One tile", False), ("13 tiles", True)):
        stock, guard = (in_fresh_process(_measure, model, side, tiled) for side in (False, True))
        print(f"{title}: guard / stock = {guard / stock:.2f} ({guard:.0f} and {stock:.0f} MiB)")


if __name__ == "__main__":
    main()
