"""Reloads, metrics, drift and spans."""

import numpy as np
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scipy.stats import norm

from tests.samples import noise
from tests.serve.harness import (
    CHAT,
    DRAFT,
    POLICY,
    REFUSE_ALL,
    RULES,
    asking,
    error_of,
    status_on,
    until,
)
from vauq_guard import Guard, Policy, Request
from vauq_guard.testing import Reply, ScriptedRunner
from vauq_serve.drift import Drift


def test_a_reload_takes_the_operators_file_and_a_bad_one_changes_nothing(start, tmp_path):
    (file := tmp_path / "policy.yaml").write_text(RULES)
    client = start(api_key="key", policy_file=file)
    file.write_text(REFUSE_ALL)
    assert client.ask().headers["vauq-action"] == "accept"
    assert client.post("/reload", json={"policy": "lenient"}).status_code == 200
    assert client.ask().headers["vauq-action"] == "refuse"
    file.write_text(RULES.replace("max_vauq", "max_vaqu"))
    assert "max_vaqu" in error_of(client.post("/reload"), 400)["message"]
    file.unlink()
    assert error_of(client.post("/reload"), 400)["code"] == "invalid_policy"
    assert client.ask().headers["vauq-action"] == "refuse"
    assert client.metric("vauq_reloads_total", outcome="failed") == 2


def test_the_operators_file_applies_from_the_start(start, tmp_path):
    (file := tmp_path / "policy.yaml").write_text(REFUSE_ALL)
    assert start(policy_file=file).ask().headers["vauq-action"] == "refuse"


def test_the_reload_route_needs_a_key_and_a_file(start):
    error_of(start(policy_file="strict").post("/reload"), 403)
    error_of(start(api_key="key").post("/reload"), 409)


def test_metrics_count_verdicts_and_no_client_makes_a_label(server):
    for question in ("How many?", "crop it", "refuse it", "escalate it"):
        server.ask(question, model="MINE")
    server.ask(vauq={"task": "MINE"})
    server.get("/MINE")
    server.get("/v1/models/MINE")
    server.request("PATCH", "/metrics?MINE")
    assert "MINE" not in server.get("/metrics").text
    assert server.metric("vauq_decisions_total", action="accept") == 2
    assert server.metric("vauq_decisions_total", task="OC", answered="true") == 1
    assert server.metric("vauq_decisions_total", action="escalate", answered="false") == 1
    assert server.metric("vauq_second_looks_total") == 1
    assert server.metric("vauq_score_sum") == 0 + 1 + 3 + 2
    assert server.metric("vauq_responses_total", route=CHAT, status="200") == 4
    assert server.metric("vauq_responses_total", route="unknown", status="404") == 1
    assert server.metric("vauq_drifted") is None


def certified(deciles, pictures=300):
    certificate = {"max_error": 0.1, "confidence": 0.9, "precisions": [], "accepted": 1, "wrong": 0}
    certificate |= dict.fromkeys(("model", "weights", "sample", "seal"), "x")
    certificate |= {"pictures": pictures, "deciles": list(map(float, deciles))}
    fields = POLICY.model_dump(mode="json")
    fields["tasks"]["OC"]["certificate"] = certificate
    return Policy(**fields)


TENTHS = np.arange(1, 10) / 10


def test_drift_is_of_first_looks_that_a_certificate_is_about(start, tmp_path):
    policy = certified(TENTHS / 2)
    (file := tmp_path / "policy.yaml").write_text(policy.model_dump_json(exclude_none=True))

    def script(prompt):
        return Reply("Two.", entropy=0.25 if prompt.second_look else float(prompt.question[9:]))

    client = start(script, policy, api_key="key", policy_file=file)
    for score in np.linspace(0, 0.5, 10):
        client.ask(f"How many {score}")
    client.ask("How many 1", stop="x")
    client.ask("Unrouted 1", vauq={"task": "OC"})
    assert client.metric("vauq_drift_samples", task="OC") == 10
    assert client.metric("vauq_drifted", task="OC") == 0
    for _ in range(15):
        client.ask("How many 1")
    assert client.metric("vauq_drift_distance") == pytest.approx(0.9 - 9 / 25)
    assert client.post("/reload").status_code == 200
    assert client.metric("vauq_drifted", task="OC") == 1
    file.write_text(certified(TENTHS).model_dump_json(exclude_none=True))
    assert client.post("/reload").status_code == 200
    assert client.metric("vauq_drifted") is None


def test_drift_is_rare_by_chance_seen_after_a_shift_and_forgotten_again():
    request = Request(image=noise(), question="How many?")
    with Guard(ScriptedRunner(["Two."]), POLICY) as guard:
        result = guard.ask(request)

    def drifted(drift, scores):
        for vauq in scores:
            result.steps[0].score.__dict__["vauq"] = vauq
            drift.add(request, result)
        return drift.distances()["OC"].drifted

    dice = np.random.default_rng(0)
    fresh = [Drift(certified(np.quantile(dice.normal(size=100), TENTHS), 100)) for _ in range(100)]
    assert sum(drifted(drift, dice.normal(size=200)) for drift in fresh) <= 2
    for shift in (-0.5, 0.5):
        drift = Drift(certified(norm.ppf(TENTHS)))
        assert drifted(drift, dice.normal(shift, size=500))
        assert not drifted(drift, dice.normal(size=500))
    tied = np.maximum(1e-6, dice.normal(size=1000))
    assert not drifted(Drift(certified(np.quantile(tied[:500], TENTHS).round(4))), tied[500:])


def test_a_request_in_flight_keeps_the_policy_that_admitted_it(start, held, tmp_path):
    (file := tmp_path / "policy.yaml").write_text(RULES)
    client = start(held, api_key="key", policy_file=file)
    file.write_text(REFUSE_ALL)
    earlier = client.begin(asking())
    until(held.entered.is_set)
    client.post("/reload").raise_for_status()
    held.released.set()
    assert status_on(earlier) == 200
    assert client.metric("vauq_decisions_total", action="accept") == 1


def test_a_span_joins_the_callers_trace_and_holds_no_text(start, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works only once
    start().ask()
    client = start([Reply(DRAFT, entropy=3), RuntimeError(DRAFT)], tracing=True)
    parent = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    for _ in range(2):
        client.post(CHAT, json=asking("PRIVATE"), headers=parent)
    spans = exporter.get_finished_spans()
    refused, failed = [span for span in spans if span.name == "vauq.decision"]
    assert f"{refused.context.trace_id:x}" == "ab" * 16
    assert (refused.attributes["vauq.action"], refused.attributes["vauq.score.vauq"]) == (
        "refuse",
        3,
    )
    assert (failed.attributes["error.type"], failed.status.is_ok) == ("ModelError", False)
    assert not any(word in span.to_json() for span in spans for word in (DRAFT, "PRIVATE"))
