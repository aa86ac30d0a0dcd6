"""A long answer without its doubtful sentences, or with them marked."""

from vauq_guard.policy.settings import ClaimSettings
from vauq_guard.types import SentenceScore, Step


def edited_answer(step: Step, claims: ClaimSettings) -> tuple[str, tuple[SentenceScore, ...]]:
    """The text to show, and where each sentence lies in it. One that was dropped is empty."""
    draft, text, read_to = step.answer or "", "", 0
    sentences = []
    for sentence in step.sentences:
        gap, words = draft[read_to : sentence.start], draft[sentence.start : sentence.end]
        if claims.doubts(sentence.presence):
            words = "" if claims.on_doubt == "drop" else f"{claims.mark} {words}"
        start = len(text := text + gap * bool(text and words))
        text, read_to = text + words, sentence.end
        sentences.append(sentence.model_copy(update={"start": start, "end": len(text)}))
    return text, tuple(sentences)
