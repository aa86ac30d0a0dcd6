"""What the examples share: scikit-image's photos, a drawn receipt, and the command line."""

import argparse
import shlex
import subprocess
import sysconfig
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from skimage import data

SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
LARGER_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"


def output(name: str) -> Path:
    """A path in the folder that holds all that the examples write."""
    path = Path("demo-output", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def photo(name: str) -> Path:
    """One of the photos that are installed with scikit-image."""
    return Path(data.data_dir, name)


def receipt() -> Image.Image:
    """Its print is too small to read in one tile. The total is 44.75."""
    goods = {"Oat milk": 3.29, "Rye bread": 4.15, "Tomatoes": 2.87, "Olive oil": 11.49}
    goods |= {"Lentils": 1.95, "Coffee": 8.79, "Apples": 3.64, "Cheddar": 6.38, "Soap": 2.19}
    rows = [("CORNER GROCERY", ""), ("Till 4", "17/03/2026"), ("", "")]
    rows += [(name, f"{price:.2f}") for name, price in goods.items()]
    rows += [("", ""), ("TOTAL", f"{sum(goods.values()):.2f}"), ("", ""), ("Thank you", "")]
    paper = Image.new("RGB", (700, 2000), "#f6f3ec")
    pen, font = ImageDraw.Draw(paper), ImageFont.load_default(26)
    for line, (left, right) in enumerate(rows):
        pen.text((120, 400 + 70 * line), left, "#333", font)
        pen.text((580, 400 + 70 * line), right, "#333", font, anchor="ra")
    return paper


def vauq_guard(*arguments: str | Path) -> None:
    words = list(map(str, arguments))
    print(f"\n$ vauq-guard {shlex.join(words)}", flush=True)
    program = Path(sysconfig.get_path("scripts"), "vauq-guard")
    if status := subprocess.run([program, *words]).returncode:
        raise SystemExit(status)


def picture_and_questions(about: str | None, name: str, *questions: str) -> tuple[Path, list[str]]:
    """From the command line, or else this photo and these questions."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("picture", nargs="?", type=Path, default=photo(name))
    parser.add_argument("questions", nargs="*", default=list(questions))
    given = parser.parse_args()
    return given.picture, given.questions
