"""The server under load and faults. Each part starts a server in its own process. Linux only."""

import argparse
import base64
import http.client
import io
import json
import multiprocessing
import os
import re
import socket
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image, ImageDraw

import vauq_serve
from vauq_guard import Guard, Policy
from vauq_guard.cli.options import DEFAULT_MODEL
from vauq_guard.testing import Prompt, Reply, ScriptedRunner

_ESCALATION_SECONDS = 5
_ENTROPIES = {"accept": 0.0, "crop": 0.2, "escalate": 3.0}
_QUESTIONS = ("What colour is the circle? Answer in one word.", "How many circles are there?")


@dataclass(frozen=True)
class Outcome:
    kind: str
    seconds: float


@dataclass(frozen=True)
class Server:
    port: int
    pid: int | None

    def connect(self) -> "closing[http.client.HTTPConnection]":
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=1800))

    def mebibytes(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) // 1024

    def load(self, clients: int, bodies: Sequence[bytes]) -> list[Outcome]:
        """Each client keeps a connection, and sends its share one after another, with no retry."""

        def client(number: int) -> list[Outcome]:
            with self.connect() as connection:
                return [_send(connection, body) for body in bodies[number::clients]]

        with ThreadPoolExecutor(clients) as pool:
            return [outcome for own in pool.map(client, range(clients)) for outcome in own]


def _send(connection: http.client.HTTPConnection, body: bytes) -> Outcome:
    """Anything but its own answer, a refusal or a well-formed error ends the benchmark."""
    started = time.monotonic()
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = json.loads(response.read().removeprefix(b"data: ").partition(b"\n")[0])
    if response.status == 200:
        verdict = reply["vauq"]
        kind = verdict["action"] + " (timed out)" * ("timed out" in verdict["reason"])
        if (
            verdict["answered_by"] == "scripted"
            and json.dumps(verdict["answer"]).encode() not in body
        ):
            raise RuntimeError("A client got another's answer.")
    elif response.status == 400 or (response.status == 429 and response.getheader("Retry-After")):
        kind = f"{response.status} {reply['error']['code']}"
    else:
        raise RuntimeError(f"HTTP {response.status}: {reply}")
    return Outcome(kind, time.monotonic() - started)


def _body(question: str, picture: bytes, stream: bool = False) -> bytes:
    url = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": question}]
    return json.dumps(
        {"messages": [{"role": "user", "content": content}], "stream": stream}
    ).encode()


def _picture(number: int, side: int = 128) -> bytes:
    """A different file for each number, so that no cache helps."""
    image = Image.new("RGB", (side, side), "white")
    colour = ("red", "green", "blue")[number % 3]
    ImageDraw.Draw(image).circle((side // 3 + number % 50, side // 2), side // 4, colour)
    image.save(encoded := io.BytesIO(), "JPEG", comment=str(number))
    return encoded.getvalue()


def _scripted(seconds_a_look: float, max_queue: int = 256, target_port: int = 0) -> Guard:
    def script(prompt: Prompt) -> Reply:
        runner.prompts.clear()  # the runner's own record would grow
        time.sleep(seconds_a_look)
        return Reply(prompt.question.splitlines()[0], _ENTROPIES[prompt.question.split()[0]])

    runner = ScriptedRunner(script)
    policy = Policy.load("balanced").model_dump() | {"escalation": {"timeout": _ESCALATION_SECONDS}}
    target = (
        vauq_serve.OpenAITarget(f"http://127.0.0.1:{target_port}", "m") if target_port else None
    )
    return Guard(runner, Policy(**policy), max_queue=max_queue, escalate_to=target)


@contextmanager
def _serving(load_guard: Callable[[], Guard]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=vauq_serve.serve, args=(load_guard, "127.0.0.1", port))
    process.start()
    server = Server(port, process.pid)
    try:
        while not _is_ready(server):
            if not process.is_alive():
                raise RuntimeError("The server did not start.")
            time.sleep(0.2)
        yield server
    finally:
        process.terminate()
        process.join()


def _is_ready(server: Server) -> bool:
    with suppress(ConnectionError), server.connect() as connection:
        connection.request("GET", "/ready")
        return connection.getresponse().status == 200
    return False


def _report(title: str, server: Server, clients: int, bodies: Sequence[bytes]) -> None:
    idle, started = server.mebibytes(), time.monotonic()
    outcomes = server.load(clients, bodies)
    print(f"{title}: {clients} clients, {len(bodies)} requests, {time.monotonic() - started:.1f} s")
    for kind in sorted({outcome.kind for outcome in outcomes}):
        times = [outcome.seconds for outcome in outcomes if outcome.kind == kind]
        median = statistics.median(times)
        print(f"  {len(times):5} {kind}: median {median:.2f} s, slowest {max(times):.2f} s")
    print(f"  memory: {idle} MiB before, {server.mebibytes('VmHWM')} MiB at the peak")


def burst() -> None:
    bodies = [_body(f"accept {n}", _picture(n), stream=n % 2 == 0) for n in range(1000)]
    for max_queue in (256, 64):
        with _serving(partial(_scripted, 0.01, max_queue)) as server:
            _report(f"10 ms a look, a queue of {max_queue}", server, 200, bodies)


def memory() -> None:
    kinds: Counter[str] = Counter()
    sizes = []
    with _serving(partial(_scripted, 0)) as server:
        for first in range(0, 10_000, 1000):
            bodies = [
                _body(f"{[*_ENTROPIES][n % 3]} {n}", _picture(n) if n % 10 else b"bad", n % 4 == 0)
                for n in range(first, first + 1000)
            ]
            kinds.update(outcome.kind for outcome in server.load(16, bodies))
            sizes.append(server.mebibytes())
    print(f"10,000 requests from 16 clients: {dict(kinds)}\n  MiB after each 1,000: {sizes}")


def large() -> None:
    body = _body("accept", _picture(0) + os.urandom(20 * 2**20))
    with _serving(partial(_scripted, 0.5)) as server:
        _report(f"Bodies of {len(body) / 2**20:.0f} MiB", server, 64, [body] * 128)


def hang() -> None:
    bodies = [_body(f"{('accept', 'escalate')[n % 2]} {n}", _picture(n)) for n in range(400)]
    with (
        socket.create_server(("127.0.0.1", 0), backlog=1024) as silent,
        _serving(partial(_scripted, 0, target_port=silent.getsockname()[1])) as server,
    ):
        _report(f"A silent target, a timeout of {_ESCALATION_SECONDS} s", server, 200, bodies)


def real(model: str, clients: int, each: int) -> None:
    """The `balanced` policy gives a picture 64 tokens."""
    bodies = [_body(_QUESTIONS[n % 2], _picture(n, 512)) for n in range(clients * each)]
    with _serving(partial(Guard.from_pretrained, model, "balanced")) as server:
        _report(model, server, clients, bodies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="burst, memory, large, hang or real. Default: all")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--clients", type=int, default=32, help="against the real model")
    parser.add_argument("--each", type=int, default=2, help="requests from each of those")
    given = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {p.__name__: p for p in (burst, memory, large, hang)}
    parts["real"] = partial(real, given.model, given.clients, given.each)
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part '{min(unknown)}'")
    for name in given.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
