"""From an answer's tokens to what the guard is told."""

import bisect
from collections.abc import Sequence
from dataclasses import astuple

from vauq_guard.runner.hf.greedy import Generation
from vauq_guard.runner.protocol import Attempt, Observation, TokenScores, first_stop


def observation_of(
    attempt: Attempt, how: Generation, answer: Sequence[int], lead: int, *passes: TokenScores
) -> Observation:
    """`passes` are the plain one, then the masked ones. The first `lead` characters are cut."""
    written = how.chat.written(answer)[lead:]
    ends = [max(end - lead, 0) for end in how.chat.token_ends(answer)]
    stop, count = first_stop(written, how.stop_words(attempt)), len(answer)
    if stop is not None:  # its first token ends the answer, as an end token would
        count = min(bisect.bisect_right(ends, stop) + 1, count)
    text = written[:stop].rstrip()
    plain, *masked = (TokenScores(*(values[:count] for values in astuple(own))) for own in passes)
    return Observation(
        text,
        attempt.answer is None and stop is None and answer[-1] not in how.ends,
        plain,
        tuple(masked),
        token_ends=tuple(min(end, len(text)) for end in ends[:count]),
    )
