"""What a second `run` keeps, and what it asks again."""

import json
import shutil
from pathlib import Path

import pytest

from tests.commands import lines_of
from tests.samples import noise
from tests.scripted import CASCADE, ScriptedRunner
from vauq_guard import Guard, ModelError
from vauq_guard.cli.options import DEFAULT_MODEL
from vauq_guard.storage.digest import digest

ACCEPTED, REFUSED, ESCALATED = "0", "0.8", "2"
RUN = ("run", "job/in.jsonl", "-o", "job/out.jsonl")
OUTPUT = Path(RUN[-1])


def down(request):
    raise RuntimeError


def up(request):
    return "Three."


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    """Gives the questions that reached the model since it was last called."""
    monkeypatch.chdir(tmp_path)
    for seed, month in enumerate(["jan", "feb"]):
        Path("job", month).mkdir(parents=True)
        noise(seed).save(f"job/{month}/1.png")
    runner = ScriptedRunner()

    def load(model, policy, device, dtype, **options):
        return Guard(runner, policy or CASCADE, **options)

    def since():
        batches, runner.batches = runner.batches, []
        return [attempt.messages[-1].text for batch in batches for attempt in batch]

    monkeypatch.setattr(Guard, "from_pretrained", load)
    return since


def write(*questions, encoding="utf-8", **fields):
    rows = [
        {"id": n, "image": "jan/1.png", "question": q, **fields} for n, q in enumerate(questions)
    ]
    text = "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows)
    Path(RUN[1]).write_bytes(text.encode(encoding))


@pytest.mark.parametrize("first", [(), ("--escalate-to", f"{__name__}:down")])
def test_an_escalation_with_no_answer_is_counted_apart_and_retried(command, asked, first):
    write(ACCEPTED, ESCALATED)
    summary = command(*RUN, *first).err
    assert "1 accept, 1 unanswered" in summary
    assert ("failed: run again" if first else "with --escalate-to") in summary
    asked()
    command(*RUN)
    assert asked() == []
    for again in ([ESCALATED], []):
        assert "1 accept, 1 escalate\n" in command(*RUN, "--escalate-to", f"{__name__}:up").err
        assert asked() == again
    assert [line["answer"] for line in lines_of(OUTPUT)] == ["DRAFT-1", "Three."]


def test_a_model_that_fails_to_load_costs_no_result(command, monkeypatch):
    def fail(*_, **__):
        raise ModelError("No such model.")

    write(ESCALATED)
    command(*RUN)
    before = OUTPUT.read_bytes()
    monkeypatch.setattr(Guard, "from_pretrained", fail)
    assert command(*RUN, "--escalate-to", f"{__name__}:up").status == 2
    assert OUTPUT.read_bytes() == before


@pytest.mark.parametrize(
    "change",
    [
        lambda: write(ACCEPTED, image="feb/1.png"),
        lambda: write(ACCEPTED, image=["jan/1.png", "feb/1.png"]),
        lambda: (shutil.copy("job/feb/1.png", "job/2.png"), write(ACCEPTED, image="2.png")),
        lambda: shutil.copy("job/feb/1.png", "job/jan/1.png"),
    ],
    ids=["folder", "one more", "name", "content"],
)
def test_a_changed_picture_is_asked_about_again(command, asked, change):
    write(ACCEPTED)
    command(*RUN)
    asked()
    change()
    assert "the picture has changed" in command(*RUN).err
    assert (asked(), len(lines_of(OUTPUT))) == ([ACCEPTED], 1)


@pytest.mark.parametrize("source", ["path", "file URL", "history"])
def test_every_picture_of_a_request_is_watched(command, asked, source):
    path = Path("job/feb/1.png").absolute()
    history = [{"role": "user", "image": "feb/1.png"}, {"role": "assistant"}]
    fields = {"path": {"image": str(path)}, "file URL": {"image": path.as_uri()}}
    write(ACCEPTED, **fields.get(source, {"history": history}))
    for seed in (1, 2):
        noise(seed).save(path)
        command(*RUN)
    assert asked() == [ACCEPTED] * 2


def test_a_picture_out_of_reach_keeps_its_answer_only_under_the_same_path(command):
    write(ACCEPTED)
    command(*RUN)
    before = OUTPUT.read_bytes()
    shutil.rmtree("job/jan")
    assert (command(*RUN).status, OUTPUT.read_bytes()) == (0, before)
    write(ACCEPTED, image="mar/1.png")
    command(*RUN)
    assert "no such file" in lines_of(OUTPUT)[0]["error"]


def test_a_folder_that_moves_whole_resumes(command, asked):
    write(ACCEPTED)
    command(*RUN)
    asked()
    moved = Path(shutil.copytree("job", "moved")).absolute()
    assert command("run", moved / "in.jsonl", "-o", moved / "out.jsonl").status == 0
    assert (asked(), (moved / "out.jsonl").read_bytes()) == ([], OUTPUT.read_bytes())


def test_results_of_release_0_2_are_kept_and_watched_from_then_on(command, asked):
    write(ACCEPTED)
    result = json.loads((Path(__file__).parents[1] / "stored/0.2/result.json").read_text())
    stamp = digest([[DEFAULT_MODEL, None], [[["1.png"], ACCEPTED]], None, None])
    OUTPUT.write_text(json.dumps({"id": 0, **result, "stamp": stamp}) + "\n")
    assert "An earlier release" in command(*RUN, "--drafts").err
    assert (asked(), result.items() <= lines_of(OUTPUT)[0].items()) == ([], True)
    assert command(*RUN).status == 0
    assert (asked(), lines_of(OUTPUT)[0]["answer"]) == ([], result["answer"])
    write(ACCEPTED, image="feb/1.png")
    command(*RUN)
    assert asked() == [ACCEPTED]


def test_the_same_tasks_in_another_order_are_another_policy(command):
    write(ACCEPTED)
    for tasks, status in [("A: {}, B: {}", 0), ("B: {}, A: {}", 2)]:
        Path("p.yaml").write_text(f"version: 1\nrules: [{{action: accept}}]\ntasks: {{{tasks}}}")
        assert command(*RUN, "--policy", "p.yaml").status == status


def test_drafts_leave_the_file_also_where_their_request_has_left(command, asked):
    write(REFUSED, REFUSED)
    command(*RUN)
    plain = OUTPUT.read_bytes()
    OUTPUT.unlink()
    command(*RUN, "--drafts")
    command(*RUN, "--drafts")
    assert OUTPUT.read_text().count("DRAFT") == 2
    asked()
    write(REFUSED)
    command(*RUN)
    assert (asked(), sorted(OUTPUT.read_bytes().splitlines())) == ([], plain.splitlines())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_requests_are_read_in_each_encoding_of_json(command, asked, encoding):
    write("0 多少", "0 café", encoding=encoding)
    assert (command(*RUN).status, asked()) == (0, ["0 多少", "0 café"])


@pytest.mark.parametrize("content", ['{"id": 1}'.encode("utf-16")[:-1], b"\x89PNG\r\n\0\0"])
def test_what_is_not_text_is_named(command, content):
    Path(RUN[1]).write_bytes(content)
    assert "not text in UTF-8 or UTF-16" in command(*RUN).err
