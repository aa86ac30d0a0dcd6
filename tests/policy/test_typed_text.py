"""Policies and questions as people type them."""

import unicodedata

import pytest

from benchmarks.simulated import simulated_entries, write_trace
from vauq_guard import Policy, PolicyError

START = "version: 1\nrisk: {bias: 0}\nrules: [{action: refuse}]\n"


def routed(match, question):
    return Policy.from_yaml(f"{START}tasks:\n  mine:\n    match: {match}\n").route(question)


@pytest.mark.parametrize(
    ("match", "question"),
    [
        ('["what\'s the total"]', "What\u2019s the total?"),
        ("[what\u2019s the total]", "what's the total?"),
        ("[café]", unicodedata.normalize("NFD", "Which CAFÉ?")),
        (unicodedata.normalize("NFD", "[café]"), "Which café?"),
        ("[“how many”]", "How many?"),
        ("[\u2018how many\u2019, «combien»]", "combien de chats"),
        ("“how many”", "How many?"),
        ("[多少\uff0c几个]", "有几个人"),
        ("[「多少」、「几个」]", "有多少人"),
        ("how many", "how\xa0 many?"),
        ("[how many]", "\uff48\uff4f\uff57 ma\u200bny"),
        ("[x-ray]", "this X\u2011ray"),
        ("['say \"hi\"']", "say “hi”"),
    ],
)
def test_a_phrase_matches_however_it_is_typed(match, question):
    assert routed(match, question) == "mine"
    assert routed(match, "something else") is None


def test_marks_within_straight_quotes_stay_also_through_calibration(command, tmp_path):
    assert routed("['你好\uff0c请']", "你好") is None
    assert routed("['你好\uff0c请']", "你好\uff0c请看") == "mine"
    trace = write_trace(tmp_path / "trace", list(simulated_entries(0, 200, ["甲\uff0c乙"])))
    assert command("calibrate", trace, "--max-error", 0.4, "-o", tmp_path / "p.yaml").status == 0
    assert Policy.load(tmp_path / "p.yaml").tasks["甲\uff0c乙"].match == ("[甲\uff0c乙]",)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("when_unfamiliar: [{max_risk: 10%, action: accept}, {action: refuse}]", "0.1"),
        ("when_unfamiliar: [{max_risk: '0.1', action: accept}, {action: refuse}]", "0.1"),
        ("when_unfamiliar:\n- max_risk: 0,1\n  action: accept\n- action: refuse", "0.1"),
        ("when_unfamiliar: [{max_risk: 7 %, action: accept}, {action: refuse}]", "0.07"),
        (
            "score: {mask_ratio: 100%, layers: [25%, 75%]}",
            "score: {mask_ratio: 1, layers: [.25, .75]}",
        ),
        ("escalation: {timeout: 60s}", "escalation: {timeout: 60}"),
        ("escalation: {timeout: 1.5 Minutes}", "escalation: {timeout: 90}"),
        ("escalation: {timeout: 500ms, attempts: '2'}", "escalation: {timeout: 0.5, attempts: 2}"),
        ("look:\n  max_new_tokens: 1,024", "look: {max_new_tokens: 1024}"),
        ("look: {max_image_tokens: 64.0}", "look: {max_image_tokens: 64}"),
        ("premise: off\nclaims: true", "premise: null\nclaims: {}"),
        ("require_certified: yes", "require_certified: true"),
        ("require_certified: Off", "require_certified: false"),
        (
            "tasks: {a: {forms: any <x>}}\nwords: {x: dogs}",
            "tasks: {a: {forms: [any <x>]}}\nwords: {x: [dogs]}",
        ),
    ],
)
def test_a_value_with_one_meaning_is_read(typed, clean):
    if ":" not in clean:
        clean = f"when_unfamiliar: [{{max_risk: {clean}, action: accept}}, {{action: refuse}}]"
    assert Policy.from_yaml(START + typed) == Policy.from_yaml(START + clean)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("score: {mask_ratio: 140%}", "less than or equal to 1"),
        ("score: {mask_ratio: 10}", "less than or equal to 1"),
        ("score:\n  alpha: 1,500", "a number"),
        ("escalation: {timeout: 3 fortnights}", "a number"),
        ("look: {max_new_tokens: 6.5}", "a whole number"),
        ("prompt: {instruction: Say yes, or no}", "needs straight quotes"),
        ("require_certified: maybe", "true or false"),
        ("groups: {yesno: {}}", "Did you mean 'yes_no'"),
        ("groups: {long: {rule: []}}", "Did you mean 'rules'"),
    ],
)
def test_any_other_is_an_error(typed, words):
    with pytest.raises(PolicyError, match=words):
        Policy.from_yaml(START + typed)
