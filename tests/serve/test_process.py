"""`vauq-guard serve` as a real process, with real signals."""

import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.samples import ROOT
from tests.serve.harness import (
    PATIENCE,
    REFUSE_ALL,
    RULES,
    Client,
    asking,
    error_of,
    status_on,
    until,
)


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "policy.yaml").write_text(RULES)
    log, started = tmp_path / "log", []

    def launch(*arguments, key=None):
        command = [sys.executable, "-m", "tests.serve.scripted_command", "serve", "--port", "0"]
        with log.open("w") as output:
            process = subprocess.Popen(
                [*command, "--policy", "policy.yaml", *arguments],
                cwd=tmp_path,
                env={
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "integrations"))),
                    **({"VAUQ_API_KEY": key} if key else {}),
                },
                stderr=output,
            )
        started.append(process)
        port = until(lambda: re.search(r"http://127\.0\.0\.1:(\d+)", log.read_text()))[1]
        return process, Client(int(port), key), log

    yield launch
    for process in started:
        process.kill()
        process.wait()


def test_a_life_from_loading_through_reloads_to_draining(launch, tmp_path):
    process, client, log = launch(key="sesame")
    assert client.get("/health").json() == {"status": "loading"}
    assert error_of(client.get("/ready"), 503)["code"] == "loading"
    assert "retry-after" in client.ask().headers
    (tmp_path / "loaded").touch()
    until(lambda: client.get("/ready").is_success)
    error_of(client.get("/v1/models", headers={"Authorization": "Bearer other"}), 401)

    for text, outcome, action in (("rules: [", "failed", "accept"), (REFUSE_ALL, "done", "refuse")):
        (tmp_path / "policy.yaml").write_text(text)
        process.send_signal(signal.SIGHUP)
        until(lambda outcome=outcome: client.metric("vauq_reloads_total", outcome=outcome))
        assert client.ask("loaded").headers["vauq-action"] == action

    admitted = [client.begin(asking("released", stream=bool(n % 2))) for n in range(12)]
    until(lambda: client.metric("vauq_requests") == 12)
    process.terminate()
    until(lambda: client.get("/ready").status_code == 503)
    assert client.get("/health").json() == {"status": "draining"}
    assert error_of(client.ask(), 503)["code"] == "draining"
    (tmp_path / "released").touch()
    assert [status_on(connection) for connection in admitted] == [200] * 12
    assert process.wait(PATIENCE) == 0
    assert "vauq.decision" in log.read_text()
    assert not re.search("sesame|Traceback", log.read_text())


def test_a_second_signal_stops_at_once_with_clean_errors(launch, tmp_path):
    (tmp_path / "loaded").touch()
    process, client, _ = launch()
    until(lambda: client.get("/ready").is_success)
    waiting = client.begin(asking("released"))
    until(lambda: client.metric("vauq_requests") == 1)
    process.send_signal(signal.SIGINT)
    until(lambda: client.get("/ready").status_code == 503)
    process.terminate()
    assert status_on(waiting) == 503
    (tmp_path / "released").touch()
    assert process.wait(PATIENCE) == 0


def test_a_signal_while_loading_ends_the_process(launch):
    process, _, _ = launch()
    process.terminate()
    assert process.wait(PATIENCE) == 0


def test_a_model_that_cannot_load_ends_the_process(launch):
    process, _, log = launch("--model", "absent")
    assert process.wait(PATIENCE) == 2
    assert log.read_text().endswith("error: There is no such model.\n")


def test_bad_arguments_are_found_before_the_model_loads(command, monkeypatch):
    monkeypatch.setattr("vauq_guard.Guard.from_pretrained", None)
    monkeypatch.setattr(sys.modules["vauq_guard.cli.serve"], "_log_to_the_terminal", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = [
            (["--port", taken.getsockname()[1]], "Cannot listen"),
            (["--host", ""], "host is empty"),
            (["--policy", "absent.yaml"], "absent.yaml"),
            (["--escalate-model", "large"], "--escalate-url"),
            (["--escalate-url", "localhost", "--escalate-model", "large"], "URL must"),
        ]
        for arguments, cause in cases:
            done = command("serve", *arguments)
            assert (done.status, cause in done.err) == (2, True), done.err
    monkeypatch.setenv("VAUQ_API_KEY", "")
    assert "API key" in command("serve").err


WITHOUT_EXTRAS = """
import sys
import vauq_guard, vauq_serve
from vauq_guard.cli import app

vauq_guard.Guard.from_pretrained = None
app(["--help"], standalone_mode=False)
app(["serve", "--help"], standalone_mode=False)
vauq_serve.OpenAITarget("http://localhost:1/v1", "m")
assert not {"torch", "fastapi", "starlette", "uvicorn", "ray"} & set(sys.modules)

def without(module, extra, attempt):
    sys.modules[module] = None
    try:
        attempt()
    except vauq_guard.GuardError as error:
        assert f"pip install 'vauq-guard[{extra}]'" in str(error), error
    else:
        raise AssertionError(module)
    del sys.modules[module]

without("uvicorn", "serve", lambda: app(["serve"], standalone_mode=False))
without("ray", "ray", lambda: vauq_serve.ray_app)
without("vauq_serve.tracing", "tracing", lambda: app(["serve", "--tracing"], standalone_mode=False))
"""


def test_help_loads_no_extra_and_a_missing_one_names_its_command():
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
