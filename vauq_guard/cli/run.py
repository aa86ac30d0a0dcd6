"""`vauq-guard run`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from vauq_guard.cli import options
from vauq_guard.cli.batching import batches_by_picture
from vauq_guard.cli.hosts import open_host
from vauq_guard.cli.requests_file import RequestLine, read_requests
from vauq_guard.cli.resume import Origin, is_unanswered, origins_of, results_to_keep
from vauq_guard.cli.terminal import check_output, note, progress
from vauq_guard.errors import GuardError, InputError
from vauq_guard.guard import Guard
from vauq_guard.policy.schema import Policy
from vauq_guard.storage.journal import Line, open_journal
from vauq_guard.types import Request, Result

_Ready = tuple[RequestLine, Request, Origin]
"""A line that can be asked, with its request and what its result is marked with."""


def run(
    requests: Annotated[Path, typer.Argument(help="JSON Lines of id, image, question and more.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="JSON Lines of results.")],
    model: options.Model = options.DEFAULT_MODEL,
    policy: options.PolicyName = None,
    drafts: Annotated[
        bool, typer.Option("--drafts", help="Also write the drafts that were not accepted.")
    ] = False,
    device: options.Device = "auto",
    dtype: options.Dtype = "auto",
    server: options.Server = None,
    server_timeout: options.ServerTimeout = options.SERVER_TIMEOUT,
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
    source = options.ModelSource(model, device, dtype, server, server_timeout)
    origins = origins_of(lines, requests.parent, source.name, rules)
    urls = {"allow_urls": allow_urls, "allow_private_urls": allow_private_urls}
    load = partial(_load_guard, source, rules, escalate_to, **urls)

    with open_journal(output) as journal:
        written = results_to_keep(journal, origins, drafts=drafts, has_target=bool(escalate_to))
        done = {line["id"] for line in written}
        waiting = [line for line in lines if line.id is None or line.id not in done]
        written += [_error_line(w, w.request) for w in waiting if isinstance(w.request, InputError)]
        ready = [(w, w.request, origins[w.id]) for w in waiting if isinstance(w.request, Request)]
        if ready:
            with open_host(load, source.actor_device, ray, actors) as host:
                size = host.inspect(lambda guard: guard.batch_size)
                journal.replace(written)  # only now, so that a model that fails to load costs none
                batches = batches_by_picture(ready, lambda item: item[0].pictures, size)
                with progress("Answering", len(lines) - len(ready), len(lines)) as advance:
                    for fresh in host.map(partial(_answer, drafts=drafts), batches):
                        journal.append(fresh)
                        written += fresh
                        advance(len(fresh))
        numbers = {line.id: line.number for line in lines}
        written.sort(key=lambda line: line.get("line") or numbers.get(line["id"], 0))
        journal.replace(written)
    _summarise(written, output, escalate_to)


def _load_guard(
    source: options.ModelSource, policy: Policy | None, target: str | None, **more: Any
) -> Guard:
    return source.guard(policy, escalate_to=options.imported(target), **more)


def _answer(guard: Guard, batch: list[_Ready], drafts: bool) -> list[Line]:
    outcomes = guard.ask_many([request for _, request, _ in batch], True)
    return [
        _result_line(line, outcome, origin, drafts)
        for (line, _, origin), outcome in zip(batch, outcomes, strict=True)
    ]


def _error_line(line: RequestLine, error: GuardError) -> Line:
    return {"id": line.id, "error": str(error), "line": line.number}


def _result_line(
    line: RequestLine, outcome: Result | GuardError, origin: Origin, drafts: bool
) -> Line:
    if isinstance(outcome, GuardError):
        return _error_line(line, outcome)
    result = outcome if drafts else outcome.without_drafts()
    own = {"columns": line.columns} if line.columns else {}
    return origin.mark({"id": line.id, **own, **result.model_dump(mode="json")})


def _summarise(written: list[Line], output: Path, target: str | None) -> None:
    counts = Counter(
        "unanswered" if is_unanswered(line) else line.get("action", "error") for line in written
    )
    note(f"{output}: " + ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    if first := next(filter(is_unanswered, written), None):
        note(
            f"Escalation to {target} failed: run again to retry. The first: {first.get('reason')}"
            if target
            else "The unanswered were escalated. Run again with --escalate-to to get their answers."
        )
    errors = [line["error"] for line in written if "error" in line]
    if len(errors) == len(written):
        raise InputError(f"No request could be answered. The first error: {errors[0]}")
    if errors:
        note(f"The first error: {errors[0]}")
