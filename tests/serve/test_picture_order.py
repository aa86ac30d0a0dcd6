"""Pictures stay where the text put them, into the server and on to its target."""

from contextlib import contextmanager

import pytest

from tests.colours import ORDERS, OrderRunner, blocks, png, uri
from tests.serve.harness import CHAT, POLICY, hosted
from tests.serve.test_requests import USER, calling, read, result
from vauq_guard import Guard, Request
from vauq_guard.testing import Reply
from vauq_serve import OpenAITarget, create_app

DIALECTS = {
    "image_url": lambda c: {"type": "image_url", "image_url": {"url": uri(c)}},
    "bare url": lambda c: {"type": "image_url", "image_url": uri(c)},
    "file": lambda c: {"type": "file", "file": {"file_data": uri(c)}},
    "wrapped": lambda c: {"type": "non_standard", "value": DIALECTS["file"](c)},
}
HELD_BACK = "These pictures belong to the messages above."
each_order = pytest.mark.parametrize("order", ORDERS, ids=" ".join)


def user(order, *dialect):
    return {"role": "user", "content": blocks(order, *dialect)}


def request_of(*messages):
    return read({"messages": messages})[1]


@contextmanager
def watched(runner, **options):
    with Guard(runner, POLICY, **options) as guard, hosted(create_app(guard)) as client:
        yield client


@pytest.fixture(scope="module")
def both():
    """Sends messages to a server that escalates to another. Gives what each model was shown."""
    small, large = OrderRunner(lambda _: Reply("One.", entropy=2)), OrderRunner()
    with (
        watched(large) as second,
        watched(small, escalate_to=OpenAITarget(second.v1, "large")) as first,
    ):

        def send(*messages):
            reply = first.post(CHAT, json={"messages": messages}).json()
            assert reply["vauq"]["answered_by"] == "large"
            return small.orders.pop(), large.orders.pop()

        yield send


@each_order
@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_model_and_the_target_get_the_order(order, dialect, both):
    said = user(order, DIALECTS[dialect])
    local, target = both(said, {"role": "assistant", "content": "Seen."}, said)
    assert local == target == [order, ["Seen."], order]


@each_order
def test_a_tools_result_keeps_it_where_the_target_takes_no_picture_from_a_tool(order, both):
    local, target = both(USER, calling("1"), result("1", blocks(order)))
    assert local[-1] == order
    assert target[-1] == [*order, HELD_BACK]


def test_the_target_can_tell_which_result_a_picture_belongs_to(both):
    shop, depot = blocks(["red", "green", "Shop"]), blocks(["blue", "Depot"])
    _, target = both(USER, calling("1", "2"), result("2", depot), result("1", shop))
    assert target[2:] == [["Shop"], ["Depot"], ["red", "green", "Shop", "blue", "Depot", HELD_BACK]]
    _, target = both(USER, calling("1"), result("1", depot))
    assert target[2:] == [["Depot"], ["blue", HELD_BACK]]


@each_order
@pytest.mark.parametrize("cut", range(1, 5))
def test_neighbouring_messages_and_markers_read_as_one(order, cut):
    marker = {"role": "user", "content": [{"cachePoint": {"type": "default"}}]}
    assert request_of(user(order[:cut]), marker, user(order[cut:])) == request_of(user(order))


@pytest.mark.parametrize("order", [["red", "What?"], ["What?", "red"], ["What?", "red", ""]])
def test_a_lone_picture_at_either_end_gives_the_request_that_certificates_cover(order):
    assert request_of(user(order)) == Request(image=png("red"), question="What?")
