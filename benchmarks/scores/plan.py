"""What a run measures, and the names under which the rows hold it."""

from dataclasses import dataclass

from vauq_guard.errors import InputError, suggest
from vauq_guard.runner.protocol import Mask

GROUPS = ("single", "masks", "samples", "verbal", "perturbed")
BANDS = {"early": (0.0, 0.3125), "middle": (0.3125, 0.78125), "late": (0.53125, 0.9375)}
PAPER_MASK = Mask(0.4, BANDS["middle"])

UNSCORED = "Unscored"
PERPLEXITY = "Perplexity"
ENTROPY = "Entropy"
VAUQ = "VAUQ"
TUNED = "VAUQ, tuned"
RISK = "Risk"

BLANK = "blank"
RANDOM = "random"
TRUE_BOX = "true box"


@dataclass(frozen=True)
class Plan:
    groups: tuple[str, ...] = GROUPS
    shares: tuple[float, ...] = (0.2, 0.4, 0.7, 1.0)
    bands: tuple[tuple[float, float], ...] = tuple(BANDS.values())
    samples: int = 5
    perturbations: int = 5

    def __post_init__(self) -> None:
        for group in self.groups:
            if group not in GROUPS:
                raise InputError(f"There is no group '{group}'. {suggest(group, GROUPS)}")
        if not all(0 < share <= 1 for share in self.shares):
            raise InputError("A masked share is above 0 and at most 1.")

    @property
    def masks(self) -> dict[str, Mask]:
        """The paper's mask and the grid. A share of 1 is one mask, whatever the layers."""
        grid = (Mask(share, band) for band in self.bands for share in self.shares)
        return {mask_name(mask): mask for mask in (PAPER_MASK, *grid)}


def mask_name(mask: Mask) -> str:
    if mask.ratio == 1:
        return BLANK
    names = {band: name for name, band in BANDS.items()}
    first, last = mask.layers
    return f"{mask.ratio:g} {names.get(mask.layers, f'{first:g}-{last:g}')}"


def read_band(text: str) -> tuple[float, float]:
    if text in BANDS:
        return BANDS[text]
    first, _, last = text.partition("-")
    try:
        if 0 <= float(first) < float(last) <= 1:
            return float(first), float(last)
    except ValueError:
        pass
    raise InputError(
        f"'{text}' names no layers. Write {', '.join(BANDS)}, or shares of the depth: 0.5-0.9."
    )
