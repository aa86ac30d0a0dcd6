"""`vauq-guard calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from vauq_guard.cli.terminal import check_output, note, show, write_file


def calibrate(
    trace: Path,
    max_error: Annotated[
        list[str],
        typer.Option(
            metavar="[NAME=]FRACTION",
            help="The most accepted answers that may be wrong: 0.1, or number=0.3 for one "
            "task, group or field. "
            "0.1/0.2/0.3 takes the lowest that the tune split says is in reach.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The policy, in YAML.")],
    confidence: Annotated[float, typer.Option(help="How sure each certificate is.")] = 0.9,
    other_precision: Annotated[
        list[Path] | None,
        typer.Option(metavar="TRACE", help="A sample in another precision, to certify it too."),
    ] = None,
) -> None:
    """Choose the thresholds that accept the most under an error target, and certify them."""
    # SciPy is slow to import, and the other commands do without it.
    from vauq_guard.lens.calibration import calibrate as calibration
    from vauq_guard.lens.calibration.ledger import Ledger
    from vauq_guard.lens.calibration.policy_text import as_yaml, describe
    from vauq_guard.lens.recording.recorder import files_of
    from vauq_guard.lens.recording.replay import Recording
    from vauq_guard.lens.recording.trace import Trace
    from vauq_guard.lens.targets import Fractions, check_confidence

    check_confidence(confidence)
    stored = Trace.open(trace)
    recording = Recording.read(stored)
    targets = Fractions.parse(
        max_error, "--max-error", stored.header.policy, choices=True, fields=recording.fields
    )
    samples = [Trace.open(path) for path in other_precision or []]
    probe = output.with_name(f"{output.stem}.probe.safetensors")
    for written in (output, probe):
        check_output(written, *(path for each in (stored, *samples) for path in files_of(each)))
    others = [Recording.read(sample) for sample in samples]
    ledger = Ledger(trace)
    found = calibration.calibrate(recording, targets, confidence, ledger, probe.name, others)
    ledger.save()
    if found.probe:
        write_file(probe, found.probe)
        note(f"Wrote {probe}. Keep it beside the policy.")
    write_file(output, as_yaml(found).encode())

    for line in [*map(describe, found.findings), *found.notes]:
        show(line)
    if all(finding.repeated and finding.attempts == 1 for finding in found.findings):
        show("This calibration was run more than once on these pictures. A repeat weakens nothing.")
    note(f"Wrote {output}. Test it with: vauq-guard verify {trace} --policy {output}")
