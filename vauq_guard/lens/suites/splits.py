"""Each picture's one split."""

from vauq_guard.errors import InputError
from vauq_guard.lens.suites.items import Split


def split_by_hash(picture: str) -> Split:
    fraction = int(picture, 16) / 16 ** len(picture)
    return "tune" if fraction < 0.30 else "calibrate" if fraction < 0.75 else "test"


class StatedSplits:
    def __init__(self) -> None:
        self._first: dict[str, tuple[Split, str]] = {}

    def state(self, picture: str, split: Split, place: str) -> None:
        first, first_place = self._first.setdefault(picture, (split, place))
        if first != split:
            raise InputError(
                f"The picture is in '{split}' here, and the same picture is in '{first}' "
                f"on {first_place}. A picture belongs to one split, whatever its name."
            )

    def of(self, picture: str) -> Split | None:
        return self._first[picture][0] if picture in self._first else None
