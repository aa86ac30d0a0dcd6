"""Where an answer's sentences lie."""

import re

# A stop after a list's number, an initial or a title ends nothing.
_END = re.compile(
    r"""(?<!^\d)(?<!^\d\d)(?<!\b[A-Z])(?<!\b[MD]r)(?<!\bMs)(?<!\bMrs)(?<!\bSt)
        (?<!\be\.g)(?<!\bi\.e)(?<!\.)
        \.+["')\]”]*(?=\s+[^a-z\s])
      | (?<![!?])[!?]+["')\]”]*(?=\s+[^a-z\s])
      | [\u3002\uff01\uff1f]+”?
      | \n""",
    re.VERBOSE | re.MULTILINE,
)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Each sentence without the space around it. Text with no sentence is one empty span."""
    spans, start = [], 0
    for end in (*(found.end() for found in _END.finditer(text)), len(text)):
        if words := text[start:end].lstrip():
            first = end - len(words)
            spans.append((first, first + len(words.rstrip())))
        start = end
    return spans or [(0, 0)]
