"""`vauq-guard run`."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from vauq_guard.cli import options
from vauq_guard.cli.batching import batches_by_picture
from vauq_guard.cli.hosts import open_host
from vauq_guard.cli.requests_file import Id, RequestLine, read_requests
from vauq_guard.cli.terminal import check_output, note, progress
from vauq_guard.errors import GuardError, InputError
from vauq_guard.guard import Guard
from vauq_guard.policy.schema import Policy
from vauq_guard.storage.digest import digest
from vauq_guard.storage.journal import Journal, Line, open_journal
from vauq_guard.types import Request, Result

_Ready = tuple[RequestLine, Request, str]
"""A line that can be asked, with its request and its stamp."""


def run(
    requests: Annotated[Path, typer.Argument(help="JSON Lines of id, image, question and task.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="JSON Lines of results.")],
    model: options.Model = options.DEFAULT_MODEL,
    policy: options.PolicyName = None,
    drafts: Annotated[
        bool, typer.Option("--drafts", help="Also write the drafts that were not accepted.")
    ] = False,
    device: options.Device = "auto",
    dtype: options.Dtype = "auto",
    escalate_to: options.EscalateTo = None,
    allow_urls: options.AllowUrls = False,
    allow_private_urls: options.AllowPrivateUrls = False,
    ray: options.Ray = False,
    actors: options.Actors = None,
) -> None:
    """Answer a file of requests. Run it again to resume, and to retry the lines that failed."""
    lines = read_requests(requests)
    if not lines:
        raise InputError(f"{requests} has no requests.")
    rules = None if policy is None else Policy.load(policy)
    check_output(output, requests, policy)
    setup = [model, rules and rules.model_dump(mode="json", exclude_unset=True)]
    stamps = {line.id: _stamp(line, setup) for line in lines}
    urls = {"allow_urls": allow_urls, "allow_private_urls": allow_private_urls}
    load = partial(_load_guard, model, rules, escalate_to, device=device, dtype=dtype, **urls)

    with open_journal(output) as journal:
        written = _resume(journal, stamps)
        done = {line["id"] for line in written}
        waiting = [line for line in lines if line.id is None or line.id not in done]
        failed = [_error_line(w, w.request) for w in waiting if isinstance(w.request, InputError)]
        journal.replace(written := written + failed)
        ready = [(w, w.request, stamps[w.id]) for w in waiting if isinstance(w.request, Request)]
        if ready:
            with open_host(load, device, ray, actors) as host:
                size = host.inspect(lambda guard: guard.batch_size)
                batches = batches_by_picture(ready, _pictures, size)
                with progress("Answering", len(lines) - len(ready), len(lines)) as advance:
                    for fresh in host.map(partial(_answer, drafts=drafts), batches):
                        journal.append(fresh)
                        written += fresh
                        advance(len(fresh))
        numbers = {line.id: line.number for line in lines}
        written.sort(key=lambda line: line.get("line") or numbers.get(line["id"], 0))
        journal.replace(written)
    _summarise(written, output)


def _load_guard(model: str, policy: Policy | None, target: str | None, **more: Any) -> Guard:
    return Guard.from_pretrained(model, policy, escalate_to=options.imported(target), **more)


def _pictures(ready: _Ready) -> tuple[object, ...]:
    _, request, _ = ready
    return (*(image for turn in request.history for image in turn.images), *request.images)


def _answer(guard: Guard, batch: list[_Ready], drafts: bool) -> list[Line]:
    outcomes = guard.ask_many([request for _, request, _ in batch], True)
    return [
        _result_line(line, outcome, stamp, drafts)
        for (line, _, stamp), outcome in zip(batch, outcomes, strict=True)
    ]


def _stamp(line: RequestLine, setup: object) -> str:
    """Tells a result of this request, model and policy from a stale one with the same id."""
    if isinstance(line.request, InputError):
        return ""
    request = line.request
    turns = [*((t.images, t.text) for t in request.history), (request.images, request.question)]
    # Names alone, so that a folder of requests and pictures can move.
    named = [([i.name if isinstance(i, Path) else i for i in own], text) for own, text in turns]
    calls = [call.model_dump() for turn in request.history for call in turn.tool_calls]
    # Only where there are any, so that stored stamps hold. As text, since keys' order counts.
    structure = [
        json.dumps(part) for part in (request.output_schema, calls or None) if part is not None
    ]
    return digest([setup, named, request.task, request.system, *structure])


def _resume(journal: Journal, stamps: dict[Id | None, str]) -> list[Line]:
    """The lines to keep. Errors are dropped where their requests will be tried again."""
    kept = []
    for number, line in enumerate(journal.read("id"), start=1):
        if not ({"action", "error"} & line.keys() and isinstance(line["id"], Id | None)):
            raise journal.foreign(number)
        if "error" in line and (line["id"] is None or line["id"] in stamps):
            continue
        if "stamp" in line and stamps.get(line["id"], line["stamp"]) != line["stamp"]:
            raise InputError(
                f"{journal.path}:{number}: the result for id {line['id']!r} comes from another "
                "request, model or policy. Choose another output, or remove this one."
            )
        kept.append(line)
    return kept


def _error_line(line: RequestLine, error: GuardError) -> Line:
    return {"id": line.id, "error": str(error), "line": line.number}


def _result_line(line: RequestLine, outcome: Result | GuardError, stamp: str, drafts: bool) -> Line:
    if isinstance(outcome, GuardError):
        return _error_line(line, outcome)
    result = outcome if drafts else outcome.without_drafts()
    return {"id": line.id, **result.model_dump(mode="json"), "stamp": stamp}


def _summarise(written: list[Line], output: Path) -> None:
    counts = Counter(line.get("action", "error") for line in written)
    note(f"{output}: " + ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    errors = [line["error"] for line in written if "error" in line]
    if len(errors) == len(written):
        raise InputError(f"No request could be answered. The first error: {errors[0]}")
    if errors:
        note(f"The first error: {errors[0]}")
