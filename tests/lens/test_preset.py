"""The acceptance suite of the SmolVLM-500M preset, replayed from its committed trace."""

import dataclasses
import json
import shutil
import warnings

import pytest

from tests.definition import assert_close
from tests.samples import ROOT, SHARED, needs_shared
from vauq_guard import Guard, Policy
from vauq_guard.lens.replay import Recording, Replay
from vauq_guard.lens.trace import Trace
from vauq_guard.lens.verify import verify
from vauq_guard.policy.certificate import objection
from vauq_guard.policy.default import default_policy

PRESET = "smolvlm-500m"
TRACE = ROOT / "benchmarks/lens/smolvlm-500m.jsonl"


@pytest.fixture(scope="module")
def verdict():
    return verify([TRACE], PRESET, min_coverage=["OE=0.5"])[0]


def test_the_preset_passes_its_acceptance_suite(verdict):
    tasks = {task.task: task for task in verdict.tasks}
    assert verdict.passed
    assert not verdict.recording.notes
    assert (tasks["OE"].status, tasks["OE"].max_error, len(tasks)) == ("pass", 0.1, 8)
    assert all(task.certified or not task.accepted for task in verdict.tasks)


def test_the_readme_shows_what_verify_finds(verdict):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for task in verdict.tasks:
        (row,) = (line for line in readme.splitlines() if line.startswith(f"| {task.task} "))
        shares = (task.unguarded_error, task.max_error, task.error, task.coverage)
        shown = ["none" if share is None else f"{share:.0%}" for share in shares]
        assert [cell.strip() for cell in row.split("|")[2:-1]] == [str(task.questions), *shown]


def test_the_preset_is_what_calibrating_the_trace_gives(command, tmp_path):
    for path in TRACE.parent.glob("smolvlm-500m*"):
        shutil.copy(path, tmp_path)
    others = ("OC", "OCR", "OD", "SKI", "SRC", "VG")
    targets = ["--max-error=OE=0.1", *(f"--max-error={task}=0.1/0.2/0.3" for task in others)]
    half = ["--other-precision", tmp_path / "smolvlm-500m-bfloat16.jsonl"]
    command("calibrate", tmp_path / TRACE.name, *targets, *half, "-o", tmp_path / "policy.yaml")
    assert Policy.load(tmp_path / "policy.yaml") == Policy.load(PRESET)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_is_the_models_default_in_both_precisions(precision):
    model = dataclasses.replace(Trace.open(TRACE).header.model, precision=precision)
    with warnings.catch_warnings(action="error"):
        policy = default_policy(model)
    assert policy == Policy.load(PRESET)
    assert objection(policy, "OE", model) is None


@needs_shared
@pytest.mark.real_model
def test_live_scores_have_not_drifted_from_the_trace():
    trace = Trace.open(TRACE)
    rows = {row.id: row for row in Recording.read(trace).rows}
    suite = map(json.loads, (SHARED / "lens/suite.jsonl").read_text().splitlines())
    items = list({item["task"]: item for item in suite}.values())
    guard = Guard.from_pretrained(trace.header.model.name, device="cpu", dtype="float32")
    results = guard.ask_many((SHARED / "lens" / i["image"], i["question"]) for i in items)
    for item, result in zip(items, results, strict=True):
        outcome = Replay(trace, guard.policy, item["task"]).outcome(rows[item["id"]])
        assert (result.action, result.steps[-1].answer) == (outcome.action, outcome.look.answer)
        assert result.certified == outcome.accepted
        assert_close(result.score, outcome.score, 1e-3)
