import pytest

from tests.samples import noise
from tests.scripted import CASCADE, scripted, seen
from vauq_guard.runner.protocol import Observation, TokenScores
from vauq_guard.scoring.draft import tokens_within
from vauq_guard.scoring.sentences import sentence_spans

TEXT = "A dog sits. It holds a kite. The grass is green."
ENDS = (1, 5, 10, 11, 14, 20, 22, 27, 28, 32, 38, 41, 47, 48, 48)
KITE = TokenScores(tuple(4.0 * (end == 27) for end in ENDS), (0.0,) * len(ENDS))


def describing(look):
    return Observation(TEXT, False, KITE, (KITE,), seen(look).attention, ENDS)


@pytest.mark.parametrize(
    "sentences",
    [
        ["It costs 4.80 at St. Mary's.", "Dr. J. Lee paid!", 'He said "no."', "Why?"],
        ["Things:", "1. A dog.", "2. A cat, e.g. Tom."],
        ["It is approx. five.", "Yes"],
    ],
)
def test_sentences_are_found(sentences):
    text = ("\n" if "Things:" in sentences else " ").join(sentences)
    assert [text[a:b] for a, b in sentence_spans(text)] == sentences


def test_chinese_needs_no_spaces():
    assert sentence_spans("有狗。有猫。") == [(0, 3), (3, 6)]


def test_a_characters_bytes_all_belong_to_it():
    found = Observation("a狗b", False, KITE, token_ends=(1, 1, 1, 2, 3, 3))
    assert [tokens_within(found, n, n + 1) for n in range(3)] == [
        range(1),
        range(1, 4),
        range(4, 5),
    ]


def test_one_unsure_sentence_hides_in_the_mean_and_not_from_the_worst_sentence():
    rules = [{"max_vauq": 0.5, "action": "accept"}, {"action": "refuse"}]
    by_mean = type(CASCADE)(version=1, rules=rules)
    by_worst = type(CASCADE)(version=1, rules=rules, decide_on="worst_sentence")
    loose, strict = (scripted(p, describing).ask(noise(), "?") for p in (by_mean, by_worst))
    assert (loose.action, strict.action) == ("accept", "refuse")
    assert strict.score == loose.score
    assert "number 2 of 3" in strict.reason
    assert [(TEXT[s.start : s.end], s.score.entropy, s.action) for s in loose.sentences] == [
        ("A dog sits.", 0, "accept"),
        ("It holds a kite.", 0.8, "refuse"),
        ("The grass is green.", 0, "accept"),
    ]


def test_the_explanation_colours_each_sentence_by_its_action():
    rules = [{"max_vauq": 0.5, "action": "accept"}, {"action": "escalate"}]
    guard = scripted(type(CASCADE)(version=1, rules=rules), describing)
    result, picture = guard.explain(noise(), "?")
    assert result.action == "accept"
    assert (0x9A, 0x67, 0x00) in {colour for _, colour in picture.getcolors(2**24)}
