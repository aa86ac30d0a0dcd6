"""`vauq-guard mcp` in its own process, through the official client."""

import asyncio
import json
import os
import socket
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.colours import png, uri
from tests.samples import ROOT
from tests.serve.harness import DRAFT, PATIENCE, RULES

ENVIRONMENT = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'integrations'}"}
COMMAND = ["-m", "tests.serve.noisy_command", "mcp"]


class Session:
    def __init__(self, home, loop, client):
        self.home, self.run, self.client = home, loop.run, client

    def look(self, picture, question="What?"):
        arguments = {"picture": str(picture), "question": question}
        return self.run(self.client.call_tool("look", arguments))

    def error(self, picture, question="What?"):
        reply = self.look(picture, question)
        assert (reply.is_error, reply.structured_content) == (True, None)
        return reply.content[0].text


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """It starts in `home`, and may read `open` and `more`, which is given by a link."""
    home = tmp_path_factory.mktemp("home")
    files = {"open/a b.png": "red", "more/c.png": "green", "open too/d.png": "blue"}
    for name, colour in (files | {"secret.png": "blue"}).items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_bytes(png(colour))
    links = {"near": "a b.png", "out": "../secret.png", "up": "..", "lost": "../no", "loop": "loop"}
    for name, to in links.items():
        (home / "open" / name).symlink_to(to)
    (home / "linked").symlink_to("more")
    (home / "open/notes.txt").write_text(DRAFT)
    (home / "policy.yaml").write_text(RULES)
    flags = ["--policy", "policy.yaml", "--allow-folder", "open", "--allow-folder", "~/linked"]
    server = StdioServerParameters(
        command=sys.executable,
        args=[*COMMAND, *flags],
        env=ENVIRONMENT | {"HOME": str(home)},
        cwd=home,
    )
    with asyncio.Runner() as loop, (home / "log").open("w") as log:
        connected, finished = loop.get_loop().create_future(), asyncio.Event()

        async def hold():  # the client must be closed by the task that opened it
            async with Client(stdio_client(server, log), read_timeout_seconds=PATIENCE) as client:
                connected.set_result(client)
                await finished.wait()

        holding = loop.get_loop().create_task(hold())
        loop.run(asyncio.wait([connected, holding], return_when=asyncio.FIRST_COMPLETED))
        (home / "loaded").touch()  # so the client was greeted while the model loaded
        yield Session(home, loop, connected.result())
        finished.set()
        loop.run(asyncio.wait_for(holding, PATIENCE))


def test_the_one_tool_says_where_it_can_look(session):
    (tool,) = session.run(session.client.list_tools()).tools
    assert (tool.name, tool.input_schema["required"]) == ("look", ["picture", "question"])
    assert f"{session.home / 'open'}, {session.home / 'more'}." in tool.description
    assert tool.annotations.read_only_hint
    assert "certified" in tool.output_schema["properties"]


def test_an_answer_comes_with_its_verdict(session):
    reply = session.look("a b.png", "北?")
    assert (reply.is_error, [block.text for block in reply.content]) == (False, ["Re: 北?"])
    expected = {"answer": "Re: 北?", "action": "accept", "certified": False, "max_error": None}
    assert expected.items() <= reply.structured_content.items()


@pytest.mark.parametrize("action", ["refuse", "escalate"])
def test_a_refusal_is_told_from_an_answer_and_holds_no_draft(session, action):
    reply = session.look("c.png", f"{action} this")
    assert reply.content[0].text.startswith("I could not see that reliably")
    verdict = reply.structured_content
    assert (reply.is_error, verdict["action"], verdict["answer"]) == (False, action, None)
    assert DRAFT not in reply.model_dump_json() + (session.home / "log").read_text()


def test_a_second_looks_reply_holds_no_first_draft(session):
    reply = session.look("c.png", "crop this")
    assert reply.content[0].text == "Re: crop this"
    assert DRAFT not in reply.model_dump_json()


def test_the_cause_of_a_failure_goes_to_the_log_alone(session):
    assert "INTERNALS" not in session.error("c.png", "fail")
    assert "INTERNALS" in (session.home / "log").read_text()


def test_every_name_of_an_allowed_picture_leads_to_it(session):
    red = session.home / "open/a b.png"
    names = dict.fromkeys([red, red.as_uri(), "a b.png", "open/a b.png", "near"], "red")
    names |= dict.fromkeys(["c.png", "~/more/c.png", "linked/c.png", "up/more/c.png"], "green")
    for name, colour in (names | {uri("blue"): "blue"}).items():
        assert session.look(name, "colour").content[0].text == colour


def test_no_way_leads_outside_or_tells_what_is_there(session):
    ways = ["../secret.png", "out", "up/secret.png", "loop/../out", "no/../out", "lost", "../no"]
    names = [session.home / "open" / way for way in [*ways, "../open too/d.png"]]
    names += [name.as_uri() for name in names]
    names += [f"{session.home.as_uri()}/open/%2E%2E/secret.png", "../secret.png", "~/secret.png"]
    (message,) = {session.error(name) for name in [*names, "a\0", "a/" * 5_000]}
    assert "outside the allowed folders" in message
    for name in ("secret.png", "out", "loop/../out"):  # relative, and absent from some folder
        assert session.error(name) == session.error("absent").replace("absent", name)


def test_bad_input_is_an_error_that_names_the_cause(session):
    assert "'absent.png': there is no such file" in session.error("absent.png")
    assert "it is not a file" in session.error(".")
    assert "the question is empty" in session.error("c.png", " ")
    with socket.create_server(("127.0.0.1", 0)) as own:
        assert "allow_urls" in session.error(f"http://127.0.0.1:{own.getsockname()[1]}/a.png")
    assert DRAFT not in session.error("notes.txt")
    assert session.run(session.client.call_tool("look", {"picture": "c.png"})).is_error


def converse(folder, *flags, picture):
    """One call on bare pipes, as an older client makes it. Every line out must be JSON."""
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    call = {"name": "look", "arguments": {"picture": picture, "question": "What?"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    (folder / "loaded").touch()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [sys.executable, *COMMAND, *flags]
    with subprocess.Popen(words, cwd=folder, env=ENVIRONMENT, text=True, **pipes) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            reply = "id" in message and json.loads(server.stdout.readline())
        rest, log = server.communicate(timeout=PATIENCE)
    assert rest == ""
    return reply["result"], log, server.returncode


def test_noise_goes_to_standard_error_and_no_file_is_read_by_default(tmp_path, photo):
    (tmp_path / "loud.py").write_text("print('imported')\ntarget = lambda request: None")
    flags = ["--policy", "balanced", "--escalate-to", "loud:target"]
    reply, log, status = converse(tmp_path, *flags, picture=photo.name)
    assert (reply["isError"], status) == (True, 0)
    assert "without --allow-folder" in reply["content"][0]["text"]
    assert {"imported", "printed", "written"} <= set(log.split())


def test_a_model_that_does_not_load_is_told_to_the_client_and_the_operator(tmp_path):
    reply, log, status = converse(tmp_path, "--model", "absent", picture=uri("red"))
    assert (reply["isError"], status) == (True, 2)
    assert "There is no such model." in reply["content"][0]["text"]
    assert "error: There is no such model." in log


def test_bad_flags_and_a_missing_extra_stop_the_command_at_once(command, photo, monkeypatch):
    for flags, cause in [
        (["--allow-folder", photo], "is not a folder"),
        (["--policy", "absent.yaml"], "absent.yaml"),
        ([], "pip install 'vauq-guard[mcp]'"),
    ]:
        monkeypatch.delitem(sys.modules, "vauq_serve.mcp", raising=False)
        monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
        done = command("mcp", *flags)
        assert (done.status, done.out) == (2, "")
        assert cause in done.err
