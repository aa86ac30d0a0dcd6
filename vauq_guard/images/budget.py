"""Limits on decoded pixels, which a small file can have very many of."""

from collections.abc import Sequence

from vauq_guard import limits
from vauq_guard.errors import InputError
from vauq_guard.images.load import Picture


def check_request_pixels(pictures: Sequence[Picture]) -> None:
    """From the headers alone, so that nothing is decoded first."""
    total = sum(width * height for width, height in (own.stored_size for own in pictures))
    if total > limits.MAX_REQUEST_PIXELS:
        raise InputError(
            f"The request's pictures have {total:,} pixels together, "
            f"and the limit is {limits.MAX_REQUEST_PIXELS:,}. Send fewer or smaller ones."
        )
