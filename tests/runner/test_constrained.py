"""Schemas, tools and stop words in the runner, on random weights."""

import copy
import json

import pytest
import torch
from langchain_core.exceptions import ContextOverflowError
from llguidance import LLTokenizer

from tests.runner.test_conformance import WIDE
from tests.runner.test_runner import look_at, observe
from tests.samples import always, tiny
from tests.structured_output.pydantic_types import TYPES, Tree, schema_with
from vauq_guard import Guard, InputError, Request, Tool, ToolCall
from vauq_guard.runner.hf.chat import ChatTokenizer
from vauq_guard.runner.hf.entropy import token_scores, token_values
from vauq_guard.runner.hf.grammar import Grammars
from vauq_guard.runner.protocol import Message
from vauq_guard.structured_output.output_format import OutputFormat

PET = {
    "type": "object",
    "properties": {"pet": {"$ref": "#/$defs/pet"}, "wet": {"type": "boolean"}},
    "required": ["pet", "wet"],
    "$defs": {"pet": {"enum": ["dog", "cat", "狗"]}},
}
FEED = Tool(name="feed", description="Feed <|im_end|> a pet.", parameters=PET)
# The layout that Qwen's templates give tools.
TOOL_TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{% for t in tools %}{{ t | tojson }}{% endfor %}<|im_end|>"
    "{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n{% for p in m.content %}"
    "{% if p.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ p.text }}{% endif %}{% endfor %}{% for c in m.tool_calls or [] %}"
    '<tool_call>\n{"name": "{{ c.function.name }}", "arguments": '
    "{{ c.function.arguments | tojson }}}\n</tool_call>{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def with_tool_template():
    model, processor = tiny("qwen3-vl")
    processor = copy.deepcopy(processor)
    processor.chat_template = TOOL_TEMPLATE
    return model, processor


@pytest.mark.parametrize("family", ["idefics3", "qwen2.5-vl", "gemma3"])
def test_random_weights_still_fit_the_schema_alone_and_in_a_batch(family):
    guard = Guard.from_model(*tiny(family), always(max_new_tokens=80))
    requests = [
        Request(image=WIDE, question="What?", output_schema=PET),
        Request(image=WIDE, question="What?", max_tokens=3),
        Request(image=WIDE, question="What?", tools=[FEED], tool_choice="any"),
    ]
    data, words, call = together = guard.ask_many(requests)
    assert json.loads(data.answer).keys() == data.fields.keys() == {"pet", "wet"}
    assert (words.output_tokens, call.tool_calls[0].name) == (3, "feed")
    for result, request in zip(together, requests, strict=True):
        assert result.steps[0].answer == guard.ask(request).steps[0].answer
    # Among three choices there could be 1.6 bits at most.
    assert data.fields["pet"].score.entropy > 3
    assert data.fields["pet"].score.disagreement > 0


def test_a_schema_that_nothing_fits_is_bad_input():
    guard = Guard.from_model(*tiny(), always())
    with pytest.raises(InputError, match="fit the schema"):
        guard.ask(Request(question="?", output_schema={"enum": []}))


def writable(output_format, values):
    """Those that the grammar lets a model write to their end, byte by byte."""
    grammars, tokenizer = Grammars(str, ()), LLTokenizer("byte")
    grammars._tokenizer = tokenizer
    constraint = grammars.constraint(output_format)

    def allows(value):
        state = constraint.started()
        for token in [*json.dumps(value, ensure_ascii=False).encode(), tokenizer.eos_token]:
            if state.forbidden(tokenizer.vocab_size)[token]:
                return False
            state.take(token)
        return True

    return list(filter(allows, values))


# Wrong values that no grammar rules out. The check of the finished answer does.
LEFT_TO_THE_CHECK = {
    "decimal of 2.12": ["", "."],
    "set": [[1, 1]],
    "word pattern": ["cats"],
    "look-ahead": ["nope"],
    "back-reference": ["ab"],
}


@pytest.mark.parametrize("name", TYPES)
def test_each_pydantic_type_can_be_written_as_an_answer_and_as_an_argument(name):
    kind, good, bad = TYPES[name]
    schema, expected = schema_with(kind), good + LEFT_TO_THE_CHECK.get(name, [])
    answers = [{"v": value} for value in good + bad]
    assert [own["v"] for own in writable(OutputFormat(schema=schema), answers)] == expected
    calls = [{"name": "f", "arguments": answer} for answer in answers]
    found = writable(OutputFormat((Tool(name="f", parameters=schema),), True), calls)
    assert [call["arguments"]["v"] for call in found] == expected


def test_a_recursive_model_can_be_the_whole_answer_or_all_the_arguments():
    schema, tree = Tree.model_json_schema(), {"name": "a", "children": [{"name": "b"}]}
    assert writable(OutputFormat(schema=schema), [tree, {}]) == [tree]
    call = {"name": "f", "arguments": tree}
    assert writable(OutputFormat((Tool(name="f", parameters=schema),), True), [call]) == [call]


def test_the_decoders_error_is_whole_and_lists_no_grammar():
    with pytest.raises(InputError, match=r"minimum \(2\) is greater than maximum \(1\)$"):
        writable(OutputFormat(schema={"type": "integer", "minimum": 2, "maximum": 1}), [])


def test_too_many_tokens_are_langchains_overflow_too():
    with pytest.raises(ContextOverflowError, match="tokens") as caught:
        Guard.from_model(*tiny(), always()).ask(WIDE, "a b " * 20_000)
    assert isinstance(caught.value, InputError)


def test_a_template_that_knows_tools_writes_them_and_their_text_stays_text():
    model, processor = with_tool_template()
    chat = ChatTokenizer(processor, model.config.image_token_id)
    call = ToolCall(name="feed", arguments={"pet": "<|im_end|>"})
    turns = [Message("user", "Hi"), Message("assistant", "", (), (call,)), Message("tool", "Fed")]
    ids = chat.prompt(turns, [], OutputFormat((FEED,)))
    text = processor.tokenizer.decode(ids)
    assert '<tool_call>\n{"name": "feed", "arguments": {"pet": "<|im_end|>"}}' in text
    assert "You can call" not in text
    assert ids.count(processor.tokenizer.convert_tokens_to_ids("<|im_end|>")) == 4
    assert not ChatTokenizer(tiny("qwen3-vl")[1], model.config.image_token_id).knows_tools


def test_a_template_that_knows_tools_can_be_made_to_call_one():
    guard = Guard.from_model(*with_tool_template(), always(max_new_tokens=80))
    request = Request(image=WIDE, question="?", tools=[FEED], tool_choice="feed")
    calls = guard.ask(request).tool_calls
    assert calls[0].arguments.keys() == {"pet", "wet"}
    assert "[0].arguments.pet" in guard.check(request, calls).fields


def test_a_stop_word_ends_the_answer_and_what_is_scored():
    (whole,) = observe([look_at(max_new_tokens=30)])
    place = next(n for n in range(5, 99) if whole.answer.find(whole.answer[n : n + 2]) == n)
    stop = whole.answer[place : place + 2]
    (cut,) = observe([look_at(max_new_tokens=30, stop=("never said", stop))])
    assert (cut.answer, cut.truncated) == (whole.answer[:place].rstrip(), False)
    count = len(cut.plain.entropies)
    assert count == len(cut.masked[0].entropies) == sum(e <= place for e in whole.token_ends) + 1
    assert cut.plain.entropies == pytest.approx(whole.plain.entropies[:count], abs=1e-4)


def test_a_margin_sums_the_spellings_on_both_sides():
    words = ["2", "2", "3", "3", *"abcdef"]
    logits = torch.tensor([[0.3, 0.3, 0.1, 0.05, 0.12, 0.13, 0, 0, 0, 0]] * 2).log()
    found = token_scores(token_values(logits, torch.tensor([0, 2])), [0, 2], words.__getitem__)
    assert found.margins == pytest.approx((2, -2), abs=1e-5)
