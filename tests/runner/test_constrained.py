"""Schemas, tools and stop words in the runner, on random weights."""

import copy
import json

import pytest
import torch

from tests.runner.test_conformance import WIDE
from tests.runner.test_runner import look_at, observe
from tests.samples import always, tiny
from vauq_guard import Guard, InputError, Request, Tool, ToolCall
from vauq_guard.runner.hf.chat import ChatTokenizer
from vauq_guard.runner.hf.entropy import token_scores, token_values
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
