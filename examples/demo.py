"""Shows the policy's four actions on a real model. Run it with `make demo`.

The photos come with scikit-image, and the receipt is drawn here.
"""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from skimage import data

from vauq_guard import Guard, Policy, Request, Result

MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
OUTPUT = Path("demo-output")

POLICY = Policy.from_yaml("""
version: 1
look: {max_image_tokens: 64, max_new_tokens: 32}
rules:
  - {max_vauq: 0.2, action: accept}
  - {action: refuse}
tasks:
  OCR:  # small print is worth a closer look
    match: [receipt]
    rules:
      - {max_entropy: 0.05, action: accept}
      - {action: reobserve}
    after_reobserve:
      - {max_vauq: 0.0, action: accept}
      - {action: refuse}
  OC:  # a crop does not help with counting, so a doubtful count goes to a person
    match: [how many]
    rules:
      - {max_vauq: 0.0, max_entropy: 0.2, action: accept}
      - {action: escalate}
    refusal_message: I am not sure, so I have asked a person.
""")


def queue_for_a_person(request: Request) -> None:
    """Leaves the question for later. A target that returns text would answer it at once."""
    for number, image in enumerate(request.images, start=1):
        assert isinstance(image, Image.Image)
        image.save(OUTPUT / f"for-review-{number}.png")
    (OUTPUT / "for-review.txt").write_text(request.question, encoding="utf-8")


def receipt() -> Image.Image:
    goods = {"Oat milk": 3.29, "Rye bread": 4.15, "Tomatoes": 2.87, "Olive oil": 11.49}
    goods |= {"Lentils": 1.95, "Coffee": 8.79, "Apples": 3.64, "Cheddar": 6.38, "Soap": 2.19}
    rows = [("CORNER GROCERY", ""), ("Till 4", "17/03/2026"), ("", "")]
    rows += [(name, f"{price:.2f}") for name, price in goods.items()]
    rows += [("", ""), ("TOTAL", f"{sum(goods.values()):.2f}"), ("", ""), ("Thank you", "")]
    paper = Image.new("RGB", (700, 2000), "#f6f3ec")
    pen, font = ImageDraw.Draw(paper), ImageFont.load_default(26)
    for line, (left, right) in enumerate(rows):
        pen.text((120, 400 + 70 * line), left, "#333", font)
        pen.text((580, 400 + 70 * line), right, "#333", font, anchor="ra")
    return paper


def show(question: str, result: Result) -> None:
    print(f"\n{question}")
    for number, step in enumerate(result.steps, start=1):
        crop = f", with the crop {step.crop}" if step.crop else ""
        print(f"  look {number}{crop}: {step.action.upper()}")
        if step.score:
            print("    " + ", ".join(f"{name} {value:.3f}" for name, value in step.score))
        print(f"    {result.reason if step is result.steps[-1] else step.reason}")
    print(f"  shown to the user: {result.answer or result.message}")


def main() -> None:
    guard = Guard.from_pretrained(MODEL, POLICY, escalate_to=queue_for_a_person)

    cat, coins = Image.fromarray(data.chelsea()), Image.fromarray(data.coins())
    OUTPUT.mkdir(exist_ok=True)
    for name, image, question in [
        ("cat", cat, "What animal is this? Answer with one word."),
        ("owner", cat, "What is the name of this cat's owner? Answer with one word."),
        ("receipt", receipt(), "What is the total on this receipt? Answer with the number."),
        ("coins", coins, "How many coins are there? Answer with a number."),
    ]:
        result, explanation = guard.explain(image, question)
        explanation.save(OUTPUT / f"{name}.png")
        show(question, result)
    print(f"\nEach decision is drawn in {OUTPUT}/.")


if __name__ == "__main__":
    main()
