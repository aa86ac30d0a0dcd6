import asyncio
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.definition import assert_close
from tests.samples import ROOT, always, encoded, noise, tiny
from tests.scripted import CASCADE, ScriptedRunner, by_question, scripted
from vauq_guard import ClosedError, Guard, ModelError, QueueFullError, limits
from vauq_guard.pipeline import worker

PICTURE = noise()


class Gate:
    """A script that holds the worker until it is opened."""

    def __init__(self):
        self.entered, self.opened = threading.Event(), threading.Event()

    def __call__(self, attempt):
        self.entered.set()
        assert self.opened.wait(20)
        return by_question(attempt)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.001)


def test_64_threads_get_the_lone_results():
    policy = always("reobserve", after_reobserve=[{"action": "accept"}])
    guard = Guard.from_model(*tiny("qwen2.5-vl"), policy)
    pictures = [noise(n, (90 + 20 * n, 200 - 10 * n)) for n in range(8)]
    pairs = [(pictures[n % 8], f"How many {'dogs ' * (n % 5)}{n}?") for n in range(64)]
    start = threading.Barrier(64)
    with ThreadPoolExecutor(64) as pool:
        results = list(pool.map(lambda pair: (start.wait(), guard.ask(*pair))[1], pairs))
    for result, pair in zip(results, pairs, strict=True):
        alone = guard.ask(*pair)
        assert (result.answer, result.steps[1].crop) == (alone.answer, alone.steps[1].crop)
        assert_close(result.score, alone.score)


def test_a_full_queue_is_an_error_and_a_cancelled_call_frees_its_place():
    gate = Gate()
    runner = ScriptedRunner(gate)
    guard = Guard(runner, CASCADE, max_queue=3)

    async def call():
        running = asyncio.create_task(guard.aask(PICTURE, "0"))
        await until(gate.entered.is_set)
        waiting = [asyncio.create_task(guard.aask(PICTURE, f"0 {n}")) for n in "abc"]
        await until(lambda: len(guard._worker._waiting) == 3)
        with pytest.raises(QueueFullError, match="3 requests are waiting"):
            await guard.aask(PICTURE, "0 d")
        waiting.pop(1).cancel()
        await until(lambda: len(guard._worker._waiting) == 2)
        waiting.append(asyncio.create_task(guard.aask(PICTURE, "0 e")))
        await until(lambda: len(guard._worker._waiting) == 3)
        gate.opened.set()
        return await asyncio.gather(running, *waiting)

    assert [result.action for result in asyncio.run(call())] == ["accept"] * 4
    batches = [sorted(attempt.messages[-1].text for attempt in batch) for batch in runner.batches]
    assert batches == [["0"], ["0 a", "0 c", "0 e"]]


def test_a_batch_holds_no_more_pixels_than_a_request_may(monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUEST_PIXELS", 2 * PICTURE.width * PICTURE.height)
    guard = Guard(runner := ScriptedRunner(), CASCADE)
    guard.ask_many([(noise(n), "0") for n in (0, 0, 0, 1, 2, 3, 4)])
    assert list(map(len, runner.batches)) == [4, 2, 1]


def test_work_that_nobody_waits_for_stops():
    gate = Gate()
    runner = ScriptedRunner(gate)
    guard = Guard(runner, CASCADE)

    async def call():
        task = asyncio.create_task(guard.aask(PICTURE, "0.3 0.3"))
        await until(gate.entered.is_set)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(call())
    shown = []
    runner.script = lambda attempt: shown.append(len(attempt.pictures)) or by_question(attempt)
    gate.opened.set()
    assert guard.ask(PICTURE, "0").action == "accept"
    assert shown == [1]  # the cancelled request's crop was never shown


def test_a_runner_that_crashes_fails_its_callers_and_not_the_guard():
    guard = scripted()
    with pytest.raises(ModelError, match="ValueError"):
        guard.ask(PICTURE, "not a number")
    assert guard.ask(PICTURE, "0").action == "accept"


def test_closing_fails_what_waits_even_when_the_model_hangs(monkeypatch):
    monkeypatch.setattr(worker, "_CLOSE_SECONDS", 0.05)
    gate = Gate()
    with ThreadPoolExecutor() as pool, scripted(script=gate) as guard:
        calls = [pool.submit(guard.ask, PICTURE, "0")]
        assert gate.entered.wait(20)
        calls.append(pool.submit(guard.ask, PICTURE, "0"))
    assert [type(call.exception()) for call in calls] == [ClosedError] * 2
    gate.opened.set()
    guard.close()
    with pytest.raises(ClosedError):
        guard.ask(PICTURE, "0")


def test_a_forgotten_guard_lets_go_of_its_thread():
    guard = scripted()
    guard.ask(encoded(PICTURE), "0")
    thread = guard._worker._thread
    del guard
    gc.collect()
    assert not thread.is_alive()


LEAVING = """
import threading
from tests.samples import always, noise, tiny
from tests.scripted import scripted
from vauq_guard import Guard, GuardError

policy = always("escalate", escalation={"timeout": 0.01})
scripted(policy, escalate_to=lambda _: threading.Event().wait()).ask(noise(), "0")
model, processor = tiny()
model.generation_config.min_new_tokens = 8000
busy = threading.Event()
model.lm_head.register_forward_hook(lambda *_: busy.set())
guard = Guard.from_model(model, processor, always(max_new_tokens=8000))
threading.Thread(target=lambda: guard.ask_many([(noise(), "?")] * 999, True), daemon=True).start()
busy.wait()
"""


def test_python_exits_cleanly_with_the_model_busy_and_a_target_hanging():
    done = subprocess.run(
        [sys.executable, "-c", LEAVING], cwd=ROOT, capture_output=True, timeout=180
    )
    assert done.returncode == 0, done.stderr
