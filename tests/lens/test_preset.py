"""The acceptance suite of the calibrated presets, replayed from their committed traces."""

import dataclasses
import json
import os
import shutil
import subprocess
import sysconfig
import warnings

import pytest

from benchmarks.lens.reword import reword
from tests.definition import assert_close
from tests.samples import ROOT, SHARED, needs_shared
from vauq_guard import Guard, Policy
from vauq_guard.lens.recording.replay import Recording, Replay
from vauq_guard.lens.recording.trace import Trace
from vauq_guard.lens.verification.verify import verify
from vauq_guard.policy.certificate import why_uncertified
from vauq_guard.policy.default import default_policy

PRESET = "smolvlm-500m"
TRACE = ROOT / "benchmarks/lens/smolvlm-500m.jsonl"
each_preset = pytest.mark.parametrize("name", [PRESET, "smolvlm-256m"])


@pytest.fixture(scope="module")
def verdict():
    return verify([TRACE], PRESET, min_coverage=["OE=0.5"])[0]


def test_the_preset_passes_its_acceptance_suite(verdict):
    tasks = {task.task: task for task in verdict.tasks}
    assert verdict.passed
    assert not verdict.recording.notes
    assert (tasks["OE"].status, tasks["OE"].max_error, len(tasks)) == ("pass", 0.1, 5)
    assert all(task.certified or not task.accepted for task in verdict.tasks)


def test_the_readme_shows_what_verify_finds(verdict):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for task in verdict.tasks:
        (row,) = (line for line in readme.splitlines() if line.startswith(f"| {task.task} "))
        shares = (task.unguarded_error, task.max_error, task.error, task.coverage)
        shown = ["none" if share is None else f"{share:.0%}" for share in shares]
        assert [cell.strip() for cell in row.split("|")[2:-1]] == [str(task.questions), *shown]


def test_the_small_models_preset_passes_too():
    assert verify([TRACE.with_stem("smolvlm-256m")], "smolvlm-256m")[0].passed


def test_the_presets_are_what_calibrating_the_traces_gives(tmp_path):
    folder = shutil.copytree(TRACE.parent, tmp_path / "lens")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    settings = {**os.environ, "PATH": path, "PRESETS": str(tmp_path)}
    subprocess.run([folder / "make-preset"], env=settings, check=True, capture_output=True)
    for name in (PRESET, "smolvlm-256m"):
        assert Policy.load(tmp_path / f"{name}.yaml") == Policy.load(name)


@each_preset
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_each_is_its_models_default_in_both_precisions(name, precision):
    model = Trace.open(TRACE.with_stem(name)).header.model
    model = dataclasses.replace(model, precision=precision)
    with warnings.catch_warnings(action="error"):
        policy = default_policy(model)
    assert policy == Policy.load(name)
    assert why_uncertified(policy, "OE", model) is None


@needs_shared
@pytest.mark.real_model
def test_live_scores_have_not_drifted_from_the_trace():
    trace = Trace.open(TRACE)
    rows = {row.id: row for row in Recording.read(trace).entries}
    suite = map(json.loads, (SHARED / "lens/suite.jsonl").read_text().splitlines())
    items = list({item["task"]: item for item in suite if item["id"] in rows}.values())
    for item in items:
        item["question"] = reword(item["id"], item["task"], item["question"])
    guard = Guard.from_pretrained(trace.header.model.name, device="cpu", dtype="float32")
    results = guard.ask_many((SHARED / "lens" / i["image"], i["question"]) for i in items)
    for item, result in zip(items, results, strict=True):
        outcome = Replay(trace, guard.policy, item["task"]).outcome(rows[item["id"]])
        assert (result.action, result.steps[-1].answer) == (outcome.action, outcome.last.answer)
        assert result.certified == outcome.accepted
        assert_close(result.score, outcome.score, 1e-3)
        assert result.score.risk == pytest.approx(outcome.score.risk, abs=1e-3)
