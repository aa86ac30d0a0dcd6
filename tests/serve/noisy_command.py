"""`vauq-guard` with a scripted model that writes to standard output, as libraries do."""

import os

from tests.colours import OrderRunner
from tests.serve.harness import by_question
from tests.serve.scripted_command import wait_for
from vauq_guard import Guard, ModelError
from vauq_guard.cli import main


def answer(prompt):
    if prompt.question == "fail":
        raise RuntimeError("INTERNALS")
    return runner.orders[-1][-1][0] if prompt.question == "colour" else by_question(prompt)


def load(model, policy, device, dtype, **options):
    print("printed")
    os.write(1, b"written\n")
    if model == "absent":
        raise ModelError("There is no such model.")
    wait_for("loaded")
    return Guard(runner, policy, **options)


if __name__ == "__main__":
    runner, Guard.from_pretrained = OrderRunner(answer), load
    main()
