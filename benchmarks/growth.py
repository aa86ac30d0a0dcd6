"""How time and memory grow at ten times the usual size, on a small random-weight Qwen2.5-VL."""

import statistics

from PIL import Image

from benchmarks.baselines import Stock, interleaved
from benchmarks.processes import in_fresh_process, peak_mebibytes
from benchmarks.random_models import SMALL, build

# The picture's side, the answer's tokens and the number of requests. A token is 28 pixels wide.
_USUAL = (308, 32, 4)
_LARGER = {
    "image tokens": (980, 32, 4),
    "answer length": (308, 320, 4),
    "requests": (308, 32, 40),
}


def _measure(guarded: bool, side: int, length: int, count: int) -> tuple[float, float]:
    """Seconds, and the MiB held beyond the loaded model. Both sides take all requests at once."""
    stock = Stock(*build("qwen2.5-vl", SMALL))
    stock.fix_length(length)
    pairs = [(Image.effect_noise((side, side), 50 + n), "What is this?") for n in range(count)]
    answer = stock.guarded().ask_many if guarded else stock.answer
    idle = peak_mebibytes(lambda: None)
    peak = peak_mebibytes(lambda: answer(pairs))
    seconds = interleaved({"side": lambda _: answer(pairs)}, 2)["side"]
    return statistics.mean(seconds), peak - idle


def main() -> None:
    usual = {side: in_fresh_process(_measure, side, *_USUAL) for side in (False, True)}
    for title, sizes in _LARGER.items():
        for guarded, name in ((False, "stock"), (True, "guard")):
            (seconds, held), (base, base_held) = (
                in_fresh_process(_measure, guarded, *sizes),
                usual[guarded],
            )
            print(
                f"10 times the {title}, {name}: time x{seconds / base:.1f} (to {seconds:.2f} s), "
                f"working memory x{held / base_held:.1f} (to {held:.0f} MiB)",
                flush=True,
            )


if __name__ == "__main__":
    main()
