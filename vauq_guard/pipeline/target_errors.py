"""What a target's exception means: whether to try again, when, and who is told what."""

import contextlib
import logging
import re
import time
import traceback
from email.utils import parsedate_to_datetime

from vauq_guard.errors import QueueFullError

log = logging.getLogger("vauq_guard")

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, 529}
# By name, so that no provider's client has to be installed.
_TRANSIENT_NAMES = ("Timeout", "ConnectionError", "NetworkError", "RemoteProtocol", "RateLimit")
_LONGEST_CAUSE = 500
# An error may quote the picture that the target was sent, as base64 or as a bytes literal.
_ENCODED = re.compile(r"[\w+/-]{40,}|\\x[0-9a-f]{2}.*", re.ASCII)


class TargetError(Exception):
    """Stands in for whatever a target raised, SystemExit too. It holds nothing secret."""

    detail, transient, retry_after = "", False, 0.0

    def __init__(self, target: str, error: BaseException) -> None:
        self.kind = type(error).__name__
        with contextlib.suppress(Exception):  # a stranger's attributes may be anything
            status = _status(error)
            self.transient = status in _TRANSIENT_STATUSES if status else _is_transient(error)
            # The text may hold keys, URLs and paths, so only the log gets it.
            public = str(getattr(error, "public_message", ""))
            self.detail = f"It gave HTTP {status}." if status else public
            self.retry_after = _retry_after(error)
        text = " ".join(traceback.format_exception_only(error))[: 4 * _LONGEST_CAUSE].strip()
        log.warning("%s failed: %r", target, _ENCODED.sub("...", text)[:_LONGEST_CAUSE])
        traceback.clear_frames(error.__traceback__)  # they hold the request's pixels


def _status(error: BaseException) -> int | None:
    holders = (getattr(error, "response", None), error)
    found = (getattr(own, key, None) for own in holders for key in ("status_code", "code"))
    return next((int(own) for own in found if isinstance(own, int) and 300 <= own < 600), None)


def _is_transient(error: BaseException) -> bool:
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return isinstance(error, QueueFullError) or any(word in names for word in _TRANSIENT_NAMES)


def _retry_after(error: BaseException) -> float:
    """The seconds that an HTTP error's Retry-After asks for, as a number or as a date."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    value = str(headers.get("retry-after", 0))
    with contextlib.suppress(ValueError):
        return float(value)
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0.0
