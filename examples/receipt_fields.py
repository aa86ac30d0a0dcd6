"""Read a receipt into JSON. Each field is scored, and a doubtful one earns a look at a crop."""

import argparse
from pathlib import Path

from _samples import SMALL_MODEL, output, receipt

from vauq_guard import Guard, Policy, Request

POLICY = Policy.from_yaml("""
version: 1
look: {max_image_tokens: 64, max_new_tokens: 48}
rules:
  - {max_vauq: 0.0, max_entropy: 0.3, action: accept}
  - {action: reobserve}
after_reobserve:
  - {max_vauq: 0.0, max_entropy: 0.3, action: accept}
  - {action: refuse}
""")
QUESTION = "What is the total on this receipt, and the name of the shop?"
# A pattern or a length keeps a small model from running on within a string.
SCHEMA = {
    "type": "object",
    "properties": {
        "total": {"type": "string", "pattern": r"^[0-9]{1,5}\.[0-9]{2}$"},
        "shop": {"type": "string", "maxLength": 30},
    },
    "required": ["total", "shop"],
    "additionalProperties": False,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("receipt", nargs="?", type=Path)
    picture = parser.parse_args().receipt or receipt()

    guard = Guard.from_pretrained(SMALL_MODEL, POLICY)
    result, drawing = guard.explain(Request(image=picture, question=QUESTION, output_schema=SCHEMA))
    for number, step in enumerate(result.steps, start=1):
        print(f"Attempt {number}" + (f", with the crop {step.crop}" if step.crop else ""))
        for name, field in step.fields.items():
            score = field.score
            print(f"  {name}: vauq {score.vauq:.2f}, entropy {score.entropy:.2f}, {field.action}")

    # The worst field decides on the whole answer, but each accepted field keeps its value.
    print(f"\nThe whole answer: {result.action}. {result.reason}")
    for name, field in result.fields.items():
        print(f"  {name} = {field.value if field.action == 'accept' else '(ask a person)'}")
    drawing.save(path := output("receipt-fields.png"))
    print(f"\nThe attempts are drawn in {path}.")


if __name__ == "__main__":
    main()
