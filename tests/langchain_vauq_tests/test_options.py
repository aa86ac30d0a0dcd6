"""What a call can set, what is cached, retries and fallbacks."""

import pickle

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ModelRefusalError
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ConfigurableField
from pydantic import create_model

from langchain_vauq import ChatVAUQ, RefusalError
from tests.langchain_vauq_tests.cast import (
    ESCALATE,
    REFUSE,
    Remote,
    asking,
    call,
    guarded,
    paying,
)
from tests.samples import always, noise
from vauq_guard import GuardError, InputError, ModelError, Policy, PolicyError
from vauq_guard.testing import Reply


def doubtful(**fields):
    return ChatVAUQ(guard=guarded(lambda _: Reply("Two.", entropy=REFUSE))[0], **fields)


@pytest.fixture
def requests(monkeypatch):
    """A chat model's guard, and the requests that reach it."""
    guard, seen = guarded(lambda _: "Two.")[0], []
    ask = guard.ask
    monkeypatch.setattr(guard, "ask", lambda request: seen.append(request) or ask(request))
    return guard, seen


@pytest.mark.parametrize("option", [{"policy": always()}, {"task": "lax"}], ids=["policy", "task"])
def test_a_policy_or_a_task_holds_for_one_call(option, run):
    chat, (name,) = doubtful(), option
    configurable = chat.configurable_fields(**{name: ConfigurableField(id=name)})
    assert run(chat, asking(), **option).text == "Two."
    assert run(chat.bind(**option), asking()).text == "Two."
    assert run(configurable, asking(), {"configurable": option}).text == "Two."
    assert run(doubtful(**option), asking()).text == "Two."
    assert run(chat, asking()).text == run(configurable, asking()).text == "No comment."


def test_a_bad_policy_or_choice_is_a_guard_error():
    with pytest.raises(PolicyError):
        doubtful().invoke(asking(), policy="no-such-preset")
    with pytest.raises(InputError, match="on_refusal"):
        doubtful().invoke(asking(), on_refusal="ignore")
    with pytest.raises(InputError, match="on_refusal"):
        doubtful(on_refusal="ignore")


def test_stop_and_max_tokens_reach_the_guard(requests):
    guard, seen = requests
    chat = ChatVAUQ(guard=guard, stop_sequences=["."], max_tokens=9)
    chat.invoke(asking())
    chat.invoke(asking(), stop=["!"], max_completion_tokens=3)
    assert [(r.stop, r.max_tokens) for r in seen] == [((".",), 9), (("!",), 3)]


@pytest.mark.filterwarnings("error")
def test_greedy_options_are_harmless():
    options = {"temperature": 0.0, "top_p": 1, "n": 1, "seed": 7, "do_sample": False}
    chat = ChatVAUQ(guard=guarded("Two.")[0], **options)
    assert chat.invoke(asking(), **options).text == "Two."


def test_an_option_for_a_remote_model_warns():
    with pytest.warns(UserWarning, match="timeout has no effect"):
        doubtful(timeout=5)
    with pytest.warns(UserWarning, match="timeout has no effect"):
        doubtful().invoke(asking(), timeout=5)


def test_usage_is_the_results_own():
    reply = ChatVAUQ(guard=guarded("Two dogs.")[0]).invoke(asking())
    verdict, usage = reply.response_metadata["vauq"], reply.usage_metadata
    assert usage["input_tokens"] == verdict["input_tokens"]
    assert usage["output_tokens"] == verdict["output_tokens"] > 0
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]


def test_a_refusal_can_be_an_error_that_triggers_a_fallback(run):
    with pytest.raises(RefusalError, match="No comment") as caught:
        run(doubtful(on_refusal="raise"), asking())
    assert isinstance(caught.value, GuardError)
    assert isinstance(caught.value, ModelRefusalError)
    assert pickle.loads(pickle.dumps(caught.value)).result.score.vauq == REFUSE
    for choice, text in (("raise", "Three."), ("message", "No comment.")):
        chain = doubtful().bind(on_refusal=choice).with_fallbacks([Remote(replies=["Three."])])
        assert run(chain, asking()).text == text


def test_with_retry_asks_again_after_an_error(run):
    outcomes = iter([ModelError("Out of memory."), "Two."])
    chat = ChatVAUQ(guard=guarded(lambda _: next(outcomes))[0])
    assert run(chat.with_retry(wait_exponential_jitter=False), asking()).text == "Two."


def test_the_cache_serves_only_the_same_call(run):
    guard, runner = guarded(lambda _: '{"a": "b"}')
    chat = ChatVAUQ(guard=guard, cache=InMemoryCache())
    namesakes = [create_model("Same", a=(str, default)) for default in ("x", "y")]
    calls = [{}, {"task": "lax"}, {"policy": always()}, {"stop": ["!"]}, {"max_tokens": 50}]
    calls += [{"on_refusal": "raise"}, *({"response_format": form} for form in namesakes)]
    for options in calls * 2:
        run(chat, asking(), **options)
    assert len(runner.prompts) == len(calls)


def test_the_cache_follows_a_policy_file_and_not_its_name(tmp_path):
    chat, path = doubtful(cache=InMemoryCache()), tmp_path / "policy.yaml"
    for action in ("accept", "refuse"):
        path.write_text(f"version: 1\nrules: [{{action: {action}}}]")
        assert chat.invoke(asking(), policy=path).response_metadata["vauq"]["action"] == action


def test_the_cache_follows_the_order_of_tasks():
    chat = doubtful(cache=InMemoryCache())
    tasks = {a: {"match": ["total"], "rules": [{"action": a}]} for a in ("accept", "refuse")}
    for order in (list(tasks), list(tasks)[::-1]):
        policy = Policy(version=1, rules=[{"action": "refuse"}], tasks={a: tasks[a] for a in order})
        assert chat.invoke(asking(), policy=policy).response_metadata["vauq"]["action"] == order[0]


def test_a_picture_that_can_change_under_its_name_is_not_cached(photo, run):
    guard, runner = guarded(lambda _: "Two.")
    chat = ChatVAUQ(guard=guard, cache=InMemoryCache(), allowed_folders=photo.parent)
    for source in [{"path": str(photo)}, {"image": noise()}] * 2:
        run(chat, [HumanMessage([{"type": "image", **source}, {"type": "text", "text": "What?"}])])
    assert len(runner.prompts) == 4


def test_a_failed_escalation_is_not_cached(run):
    answers = iter([None, "Three."])
    guard, _ = guarded(lambda _: Reply("Two.", ESCALATE), escalate_to=lambda _: next(answers))
    chat = ChatVAUQ(guard=guard, cache=InMemoryCache())
    assert [run(chat, asking()).text for _ in range(2)] == ["No comment.", "Three."]


def test_a_cached_reply_and_its_calls_have_new_ids(run):
    guard, _ = guarded(Reply([call(amount="5")]))
    chat = ChatVAUQ(guard=guard, cache=InMemoryCache()).bind_tools([paying([])])
    first, second = run(chat, asking()), run(chat, asking())
    assert second.tool_calls[0]["args"] == {"amount": "5"}
    assert second.tool_calls[0]["id"] != first.tool_calls[0]["id"]
    assert second.id != first.id


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (None, "auto"),
        ("any", "any"),
        ("required", "any"),
        (True, "any"),
        ("pay", "pay"),
        ({"type": "function", "function": {"name": "pay"}}, "pay"),
        ({"type": "tool", "name": "pay"}, "pay"),
        ({"type": "any"}, "any"),
        ("none", None),
    ],
    ids=str,
)
def test_every_form_of_tool_choice(choice, expected, monkeypatch):
    guard, seen = guarded(lambda p: Reply([call(amount="5")] if p.tools else "Two."))[0], []
    ask = guard.ask
    monkeypatch.setattr(guard, "ask", lambda request: seen.append(request) or ask(request))
    ChatVAUQ(guard=guard).bind_tools([paying([])], tool_choice=choice).invoke(asking())
    assert (seen[0].tool_choice if seen[0].tools else None) == expected
