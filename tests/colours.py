"""Plain pictures that are known by their colour, to follow each one's place in a prompt."""

import base64

from PIL import Image, ImageColor

from tests.samples import encoded
from vauq_guard.testing import ScriptedRunner

COLOURS = ("red", "green", "blue")
ORDERS = [
    ["Shop:", "red", "green", "Depot:", "blue"],
    ["Shop:", "red", "Depot:", "green", "blue"],
    ["red", "Shop", "green", "blue", "Depot"],
]
_NAMES = {ImageColor.getrgb(name): name for name in COLOURS}


def png(colour):
    return encoded(Image.new("RGB", (32, 32), colour))


def uri(colour):
    return f"data:image/png;base64,{base64.b64encode(png(colour)).decode()}"


def blocks(order, picture=lambda colour: {"type": "image_url", "image_url": {"url": uri(colour)}}):
    return [picture(own) if own in COLOURS else {"type": "text", "text": own} for own in order]


class OrderRunner(ScriptedRunner):
    """`orders` has, for each attempt and each of its turns, the lines of text and the colours."""

    def __init__(self, script=lambda _: "Two."):
        super().__init__(script)
        self.orders = []

    def observe(self, batch, checkpoint):
        self.orders += [[_order(turn) for turn in attempt.messages] for attempt in batch]
        return super().observe(batch, checkpoint)


def _order(turn):
    order = []
    for part in turn.parts:
        if isinstance(part, str):
            order += part.removeprefix("\n").splitlines()
        else:
            order.append(_NAMES[part.pixels().getpixel((0, 0))])
    return order
