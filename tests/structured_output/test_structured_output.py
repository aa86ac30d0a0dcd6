"""JSON answers and tool calls: what is scored, what decides, and what may be shown."""

import contextlib
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from tests.samples import always, noise
from tests.scripted import CASCADE
from vauq_guard import Guard, InputError, Request, Tool, ToolCall, Turn
from vauq_guard.json_schema import fits
from vauq_guard.structured_output.fields import values_in
from vauq_guard.structured_output.output_format import MalformedError, OutputFormat
from vauq_guard.testing import Reply, ScriptedRunner

RECEIPT = {
    "type": "object",
    "properties": {"date": {"type": "string"}, "total": {"type": "number"}},
    "required": ["date", "total"],
}
PAY = Tool(name="pay", description="Pay a bill.", parameters=RECEIPT)
WAIT = Tool(name="wait")
PAID = {"date": "1 May", "total": 777}


def ask(replies, policy=CASCADE, target=None, image=True, **parts):
    guard = Guard(ScriptedRunner(replies), policy, escalate_to=target)
    return guard.ask(Request(image=noise() if image else None, question="Read it.", **parts))


def test_every_price_is_a_multiple_of_a_cent():
    price = {"type": "number", "multipleOf": 0.01}
    assert all(fits(cents / 100, price) for cents in range(1900, 2100))
    assert not fits(19.995, price)


def test_the_worst_field_decides_and_a_sure_field_is_kept():
    result = ask([Reply(PAID, fields={"total": 0.8})], output_schema=RECEIPT)
    assert (result.action, result.answer, result.score.entropy) == ("refuse", None, 0.8)
    assert "total" in result.reason
    assert [(f.action, f.value) for f in result.fields.values()] == [
        ("accept", "1 May"),
        ("refuse", None),
    ]
    assert result.steps[0].fields["total"].value == 777
    assert "777" not in result.without_drafts().model_dump_json() + repr(result)


def test_braces_and_keys_count_for_nothing():
    reply = Reply(PAID, entropy=5.0, fields={"date": 0.0, "total": 0.0})
    result = ask([reply], output_schema=RECEIPT)
    assert (result.action, json.loads(result.answer), result.certified) == ("accept", PAID, False)


def test_an_unsure_field_gets_a_second_look():
    replies = [Reply(PAID, fields={"total": 0.3}), {"date": "1 May", "total": 8}]
    result = ask(replies, output_schema=RECEIPT)
    assert [step.action for step in result.steps] == ["reobserve", "accept"]
    assert result.fields["total"].value == 8


def test_a_value_that_was_forced_on_a_sure_model_is_not_accepted():
    result = ask([Reply(PAID, disagreement=0.9)], output_schema=RECEIPT)
    assert (result.action, result.score.vauq) == ("refuse", 0)
    assert "preferred other words" in result.reason


def test_a_key_that_the_model_made_up_is_in_no_path():
    result = ask([Reply({"MARK": 1}, entropy=0.8)], output_schema={"type": "object"})
    assert list(result.fields) == ["$"]
    assert "MARK" not in result.without_drafts().model_dump_json()


@pytest.mark.parametrize("as_call", [False, True])
def test_a_key_that_the_model_added_takes_no_field_from_its_own_rules(as_call):
    above = "[0].arguments." * as_call
    refused = {f"{above}total".replace("0", ""): {"rules": [{"action": "refuse"}]}}
    answer, parts = {"MARK": 1, **PAID}, {"tools": [PAY]} if as_call else {"output_schema": RECEIPT}
    reply = ToolCall(name="pay", arguments=answer) if as_call else answer
    result = ask([reply], always(fields=refused), **parts)
    assert result.action == "refuse"
    assert list(result.fields)[-3:] == [f"{above}{name}" for name in ("*[0]", "date", "total")]
    assert "777" not in result.without_drafts().model_dump_json()


@pytest.mark.parametrize("image", [True, False])
@pytest.mark.parametrize(
    "draft",
    [
        '{"date": "MARK"',
        '{"date": "MARK"}',
        '{"date": "MARK", "total": NaN}',
        '{"date": "MARK", "total": 1e999}',
        '{"date": "MARK", "total": 1, "total": 2}',
        '{"date": "MARK\\ud800", "total": 1}',
        '{"date": "MARK", "total": 1} and more',
        "[" * 5000,
        "",
    ],
)
def test_what_does_not_fit_is_refused_whatever_the_rules_say(draft, image):
    result = ask([draft], always(), image=image, output_schema=RECEIPT)
    assert (result.action, result.answer) == ("refuse", None)
    assert "MARK" not in result.reason


def test_only_an_accepted_call_may_run_and_half_a_call_is_not_shown():
    call = ToolCall(name="pay", arguments=PAID)
    sure = ask([[call, ToolCall(name="wait")]], tools=[PAY, WAIT])
    assert (sure.answer, sure.tool_calls[0], sure.message) == ("", call, None)
    assert list(sure.fields) == [
        "[0].name",
        "[0].arguments.date",
        "[0].arguments.total",
        "[1].name",
    ]
    unsure = ask([Reply(call, fields={"[0].arguments.total": 0.8})], tools=[PAY])
    assert (unsure.action, unsure.tool_calls) == ("refuse", ())
    assert "May" not in unsure.without_drafts().model_dump_json()


@pytest.mark.parametrize(
    ("draft", "choice"),
    [
        (ToolCall(name="steal"), "auto"),
        (ToolCall(name="pay", arguments={"date": 3}), "auto"),
        (ToolCall(name="wait"), "pay"),
        ("Just words.", "any"),
        ('Sure. {"name": "wait", "arguments": {', "auto"),
        ('Sure. {"name": "wa', "auto"),
    ],
)
def test_a_call_that_was_not_allowed_is_refused(draft, choice):
    result = ask([draft], always(), tools=[PAY, WAIT], tool_choice=choice)
    assert (result.action, result.answer, result.tool_calls) == ("refuse", None, ())


def test_a_name_that_the_caller_chose_is_not_scored():
    call = ToolCall(name="pay", arguments=PAID)
    assert "[0].name" not in ask([call], tools=[PAY, WAIT], tool_choice="pay").fields
    assert "[0].name" in ask([call], tools=[PAY, WAIT], tool_choice="any").fields
    assert "[0].name" in ask([ToolCall(name="wait")], tools=[WAIT], tool_choice="any").fields


def test_words_beside_a_call_are_not_scored_and_so_not_passed_on():
    result = ask(['MARK {"name": "wait", "arguments": {}}'], tools=[WAIT])
    assert (result.answer, result.tool_calls) == ("", (ToolCall(name="wait"),))


def test_a_picture_in_a_tools_result_is_the_requests():
    turns = [
        Turn(role="assistant", tool_calls=[ToolCall(name="wait")]),
        Turn(role="tool", image=noise()),
    ]
    result = ask([Reply("A dog.", entropy=0.8)], image=False, tools=[WAIT], tool_turns=turns)
    assert (result.action, result.score.entropy) == ("refuse", 0.8)


@pytest.mark.parametrize(
    ("given_back", "answer"),
    [(json.dumps(PAID), PAID), (f"```json\n{json.dumps(PAID)}\n```", PAID), ("7.77", None)],
)
def test_a_targets_answer_must_fit_the_schema(given_back, answer):
    result = ask([Reply(PAID, 3.0)], target=lambda _: given_back, output_schema=RECEIPT)
    assert json.loads(result.answer or "null") == answer


def test_a_chat_model_as_target_gets_the_tools_and_their_results():
    got = {}

    class Larger(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            got.update(options, tools=tools)
            return self

        def _generate(self, messages, *arguments, **options):
            got["messages"] = messages
            return super()._generate(messages, *arguments, **options)

    reply = AIMessage("", tool_calls=[{"name": "pay", "args": PAID, "id": "7"}])
    turns = [
        Turn(role="assistant", tool_calls=[ToolCall(name="wait")]),
        Turn(role="tool", text="ok"),
    ]
    result = ask(
        [Reply(ToolCall(name="wait"), 3.0)],
        target=Larger(messages=iter([reply])),
        tools=[PAY, WAIT],
        tool_choice="any",
        tool_turns=turns,
    )
    assert result.tool_calls == (ToolCall(name="pay", arguments=PAID, id="7"),)
    assert (got["tool_choice"], got["tools"][0]["function"]["parameters"]) == ("any", RECEIPT)
    assert got["messages"][2].tool_call_id == got["messages"][1].tool_calls[0]["id"]


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"output_schema": {"type": "thing"}}, "not a JSON Schema"),
        ({"output_schema": {"$ref": "file:///schema.json"}}, "its own schema"),
        ({"output_schema": {"date": "string"}}, "no keyword of JSON Schema"),
        ({"output_schema": {"name": "bill", "schema": RECEIPT}}, "no keyword of JSON Schema"),
        ({"output_schema": Tool}, "model_json_schema"),
        ({"output_schema": nested(60)}, "nested"),
        ({"output_schema": {"description": "x" * 200_000}}, "characters"),
        ({"tools": [PAY, PAY]}, "same name"),
        ({"tools": [PAY], "tool_choice": "wait"}, "no such tool"),
        ({"tool_choice": "any"}, "no such tool"),
        ({"tool_turns": [Turn(role="assistant")]}, "tool's result"),
        ({"stop": [""]}, "stop"),
        ({"max_tokens": 0}, "max_tokens"),
    ],
)
def test_a_bad_request_names_its_cause(parts, cause):
    with pytest.raises(InputError, match=cause):
        Request(question="?", **parts)


def test_a_pattern_cannot_hang_the_check():
    assert not fits("a" * 200 + "!", {"pattern": "^(a+)+$"})
    assert fits("aaa", {"pattern": "^(a+)+$"})


KEYS = st.sampled_from(["a", "b", "a.b", "", 'é"'])
LEAVES = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
DATA = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8
)


@settings(derandomize=True, deadline=None)
@given(DATA, st.sampled_from([None, 1]), st.booleans())
@example({"a": {"b": 1}, "a.b": 2}, None, False)
def test_each_span_spells_its_value_under_a_path_of_its_own(data, indent, ascii_only):
    text = json.dumps(data, indent=indent, ensure_ascii=ascii_only)
    values = list(values_in(text, 0, {"a", "b", "a.b", ""}))
    assert len({value.path for value in values}) == len(values) > 0
    for found in values:
        written = text[found.start : found.end]
        is_quoted = isinstance(found.value, str) and found.value
        written = written if found.is_declared else f"{{{written}}}"
        assert json.loads(f'"{written}"' if is_quoted else written) == found.value


PIECES = [
    '{"name": "wait", "arguments": ',
    '{"arguments": ',
    '"name": ',
    '"pay"',
    "{}",
    *'{}[],:"1\\ ',
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=10).map("".join))
@example('{"arguments": {}, "name": []}')
@example('{"name": "wait", "arguments": []}')
def test_any_draft_is_text_or_offered_calls_or_malformed(draft):
    with contextlib.suppress(MalformedError):
        found = OutputFormat((PAY, WAIT)).read(draft)
        assert {call.name for call in found.calls} <= {"wait"}
        assert bool(found.calls) == bool(found.values)
