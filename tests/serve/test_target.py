"""Escalating to an OpenAI-compatible endpoint: a second server of our own, or a faulty one."""

import asyncio
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from fastapi import FastAPI, Response
from fastapi import Request as HttpRequest

from tests.samples import noise
from tests.serve.harness import (
    CHAT,
    DRAFT,
    POLICY,
    REFUSAL,
    RULES,
    Client,
    by_question,
    hosted,
    until,
)
from vauq_guard import Guard, InputError, Policy, Request, Tool, ToolCall, Turn
from vauq_guard.testing import Reply, ScriptedRunner
from vauq_serve import OpenAITarget
from vauq_serve.options import Options
from vauq_serve.process import _listening
from vauq_serve.service import Service


def escalating(target, script=by_question):
    return Guard(ScriptedRunner(script), POLICY, escalate_to=target)


@contextmanager
def endpoint(*replies, query="", **options):
    app, bodies, remaining = FastAPI(), [], iter(replies)

    @app.post(CHAT)
    async def answer(http: HttpRequest):
        bodies.append(await http.json() | {"headers": dict(http.headers), "url": http.url})
        return next(remaining)

    with hosted(app) as client:
        yield OpenAITarget(client.v1 + query, "large", **options), bodies


def saying(finish="stop", **message):
    return Response(json.dumps({"choices": [{"message": message, "finish_reason": finish}]}))


def test_one_server_escalates_to_another(start):
    large = start(["Seven.", Reply("Eight.", entropy=3)], api_key="second")
    small = start(guard={"escalate_to": OpenAITarget(large.v1 + "/", "large", api_key="second")})
    reply = small.ask("escalate this").json()
    assert reply["choices"][0]["message"]["content"] == "Seven."
    assert (reply["vauq"]["action"], reply["vauq"]["answered_by"]) == ("escalate", "large")
    assert (large.prompts[0].texts, large.prompts[0].pictures) == (("escalate this",), 1)
    refused = small.ask("escalate this").json()
    assert refused["choices"][0]["message"]["refusal"] == REFUSAL
    assert refused["vauq"]["answered_by"] is None


def test_tools_schemas_and_turns_reach_the_target_in_python(start):
    call = ToolCall(name="zoom", arguments={"by": 2})
    large = start([[call], {"n": 1}])
    tool = Tool(name="zoom", parameters={"type": "object", "properties": {"by": {}}})
    turns = [Turn(role="assistant", tool_calls=[call, call])]
    turns += [Turn(role="tool", text="one", image=noise(1)), Turn(role="tool", text="two")]
    asked = {"image": noise(), "question": "What?", "system": "Be brief."}
    script = [Reply([call], entropy=2), Reply({"n": 0}, entropy=2)]
    with escalating(OpenAITarget(large.v1, "large"), script) as guard:
        result = guard.ask(Request(**asked, tool_turns=turns, tools=[tool], tool_choice="zoom"))
        assert [(own.name, own.arguments) for own in result.tool_calls] == [("zoom", {"by": 2})]
        result = asyncio.run(guard.aask(Request(**asked, output_schema={"type": "object"})))
        assert json.loads(result.answer) == {"n": 1}
    assert (large.prompts[0].tools, large.prompts[0].pictures) == (("zoom",), 2)
    assert {"Be brief.", "What?", "one", "two"} <= set(large.prompts[0].texts)


def test_a_busy_endpoint_is_tried_again_and_never_sees_the_draft():
    with endpoint(Response(status_code=503), saying(content="Yes.")) as (target, bodies):
        request = Request(image=noise(), question="escalate", stop=["END"], max_tokens=7)
        assert escalating(target).ask(request).answer == "Yes."
    assert (len(bodies), bodies[1]["stop"], bodies[1]["max_completion_tokens"]) == (2, ["END"], 7)
    assert DRAFT not in str(bodies)


@pytest.mark.parametrize("key", [None, "own"])
def test_nothing_from_the_environment_reaches_the_endpoint(monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "AMBIENT")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: AMBIENT\nAuthorization: AMBIENT")
    with endpoint(saying(None, content="Yes."), query="?v=1", api_key=key) as (target, bodies):
        assert escalating(target).ask(noise(), "escalate").answer == "Yes."
    assert "AMBIENT" not in str(bodies)
    assert bodies[0]["headers"].get("authorization") == (key and "Bearer own")
    assert bodies[0]["url"].query == "v=1"


def test_the_policy_counts_the_attempts_and_retry_after_is_heeded():
    busy = Response(status_code=429, headers={"Retry-After": "3600"})
    with endpoint(busy, busy) as (target, bodies):
        assert "HTTP 429" in escalating(target).ask(noise(), "escalate").reason
    assert len(bodies) == 1


def test_only_the_users_messages_hold_pictures():
    calling = Turn(role="assistant", tool_calls=[ToolCall(name="f")] * 2, image=noise(1))
    turns = [calling, Turn(role="tool", image=noise(2)), Turn(role="tool", text="two")]
    with endpoint(saying(content="Yes.")) as (target, bodies):
        escalating(target).ask(Request(question="escalate", tool_turns=turns))
    found = [(own["role"], str(own).count("data:image")) for own in bodies[0]["messages"]]
    assert found == [("user", 0), ("assistant", 0), ("tool", 0), ("tool", 0), ("user", 2)]


def test_a_task_that_exits_does_not_stop_the_server():
    async def leave():
        sys.exit(1)

    async def target(request):
        await asyncio.gather(leave())

    service = Service(Options())
    service.start(escalating(target))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with _listening(service, "127.0.0.1", port), Client(port) as client:
        assert "SystemExit" in client.ask("escalate").json()["vauq"]["reason"]
        assert client.ask().status_code == 200


def test_an_endpoint_that_is_down_is_tried_again_and_its_address_is_not_told():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        target = OpenAITarget(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", "large")
        result = escalating(target).ask(noise(), "escalate")
    assert (result.answer, "attempt 3" in result.reason) == (None, True)
    assert "127.0.0.1" not in result.reason


def test_a_bad_reply_is_no_answer_and_is_not_repeated():
    def calling(arguments):
        return saying(tool_calls=[{"function": {"name": "f", "arguments": arguments}}])

    faults = [
        (Response("ECHO", 400), "HTTP 400"),
        (Response(None, 307, {"Location": CHAT}), "HTTP 307"),
        (Response("<html>ECHO"), "not a chat completion"),
        (Response("[" * 100_000), "not a chat completion"),
        (Response('{"choices": []}'), "not a chat completion"),
        (Response(b" " * 9_000_000), "is over"),
        (saying(content=["ECHO"]), "not a chat completion"),
        (saying(content="ECHO\ud800"), "not a chat completion"),
        (saying("length", content="ECHO"), "cut off"),
        (saying("abort", content="ECHO"), "failure"),
        (saying("error", content="ECHO"), "failure"),
        (saying("unheard of", content="ECHO"), "failure"),
        (saying("content_filter", content="ECHO"), "no answer"),
        (calling("{ECHO"), "not a chat completion"),
        (calling('{"ECHO": NaN}'), "not a chat completion"),
    ]
    with endpoint(*(reply for reply, _ in faults)) as (target, _), escalating(target) as guard:
        for _, cause in faults:
            result = guard.ask(noise(), "escalate")
            assert (result.answer, result.tool_calls) == (None, ())
            assert cause in result.reason
            assert "ECHO" not in result.reason


def test_a_target_that_hangs_times_out_and_is_hung_up_on(start, held):
    large = start(held)
    policy = Policy.from_yaml(RULES + "escalation: {timeout: 1}")
    small = start(policy=policy, guard={"escalate_to": OpenAITarget(large.v1, "large")})
    assert "timed out" in small.ask("escalate").json()["vauq"]["reason"]
    until(lambda: large.metric("vauq_requests") == 0)


def test_a_target_that_hangs_holds_up_nothing_else(start, held):
    large = start(held)
    small = start(guard={"escalate_to": OpenAITarget(large.v1, "large", max_pending=1)})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(small.ask, "escalate")
        until(held.entered.is_set)
        assert small.ask().headers["vauq-action"] == "accept"
        assert "Too many calls" in small.ask("escalate").json()["vauq"]["reason"]
        held.released.set()
        assert waiting.result().status_code == 200
    assert "large gave no answer" in small.ask("escalate").json()["vauq"]["reason"]


@pytest.mark.parametrize(
    "bad", [{"base_url": "localhost:1"}, {"model": ""}, {"api_key": "a\nb"}, {"max_pending": 0}]
)
def test_a_bad_endpoint_is_found_at_once(bad):
    with pytest.raises(InputError):
        OpenAITarget(**{"base_url": "http://localhost:1/v1", "model": "m", **bad})
