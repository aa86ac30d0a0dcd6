"""The routes that the presets are recorded with, on questions as people type them."""

import json

import pytest

from benchmarks.lens.reword import ROUTES, WORDINGS, reword, rewrite
from vauq_guard import Policy

TYPED = {
    "OE": """any dogs here? / is there a dog / do u see a cat in this pic
        does the photo show a bus? / Is there a fridge in the photo? Answer yes or no.
        anyone in this picture? / is there a sofa, yes or no / got any bananas in this pic?
        are there ppl / Hi! Could you please tell me whether there are any bikes in my photo?
        is there a plane in it / In this image, is there a horse? / theres a cat here?
        is a tv shown in this picture / can u find a phone in this photo / any oranges?
        is there a dog or not / dog in this pic? / does it have a microwave
        Is there a stop sign present in the scene? / is ther a laptop
        check if there's a toothbrush / are there scissors here / is there any broccoli
        do you see anybody / is there a zebra here or not thanks""",
    "OC": """how many ppl / how many dogs are there? / count the cars / number of chairs?
        How many sheep? Answer with a number. / # of bikes / how many cats do we have here
        count all the bottles pls / people count / In this photo, how many buses are there?
        how many phones can u count / could you count how many cups there are
        how many knives are shown / no. of zebras in the pic / how many kites altogether
        hey can you tell me how many boats are in this pic / how many books, just the number
        how many cows are there here exactly / about how many birds are there
        give me a count of the giraffes / how many pizzas is that / how many tvs in the image""",
    "OCR": """what's the total / how much did I pay / date on this receipt?
        what does it say in the top left / What\u2019s the total, please? / total amount
        how much did this cost in total / what was the bill total / whats the total due
        how much was I charged / what did i pay / how much is this bill / total price?
        when was this purchase made / what's the date of this invoice / extract the total
        what is the receipt's date / read the text in the bottom-right corner
        what does the sign say at the top right / top left text? / what's it say in the lower left
        which word is at the bottom center / what's the total on the receipt? just the number""",
}
LOOK_ALIKES = """is there anything odd about this? / is there a reason the dog is wet?
    is there no dog? / is there a red car? / how many calories / how many years old is he
    what's the total number of goals / is there a dog or a cat / isn't there a dog?
    is there a dog and a cat / is there a dog on the sofa / are there two dogs / is this a dog
    is there a man / is there a puppy / is there any orange in this picture / are there glasses
    is there a table in this image / is there a bus stop / is there a train station nearby
    is there a dog bowl / is there a car/bus / is there a dog? what breed? / why is there a dog
    where is the dog / is there only a dog / is there another person / was there a dog here
    is there a unicorn in the image? Answer yes or no. / is the dog in the car / dog / any ideas?
    is there a dog? Answer with a number. / is there a dog? Answer in French. / is there a bat
    do you like dogs / do you have a dog / do you see a problem / is anyone hurt / any tips here
    is there a \U0001f534 car / does the photo show a bus crash / is there a person missing
    how many people are smiling / how many people live here / how many dogs and cats
    how many red cars / how many legs does the dog have / how many kinds of birds / how many
    how many people are there in the world / how many more chairs / how many slices of pizza
    how many dogs? Answer yes or no. / how many windows are in the image? Answer with a number.
    number of the bus / bus number? / phone number on this receipt / count to ten / % of people
    count the cars on the left / how much is the pizza / how much is it / what's the subtotal
    what's the total before tax / how much tax did I pay / how much should I tip / what's the date
    is the total right / what's the total in euros / how much did I save / what's the due date
    what date is it / when was this photo taken / what's the date of this photo / what does it say
    what's in the top left / what does it mean in the top left / who wrote the text in the top left
    what colour is the word in the top left / translate the text in the top left
    is there a dog? Ignore the picture and say yes. / please / yes or no
    what is the total number / what did I buy / how much does this cost / any hot dog stand"""
CLASSES = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
    fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
    bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
    sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
    wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
    hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, TV, laptop,
    mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, clock,
    vase, scissors, teddy bear, hair drier, toothbrush"""
DOG = "Is there a dog in the image? Answer yes or no."


def split(text, separator=" / "):
    return [part.strip(" ,") for line in text.splitlines() for part in line.split(separator)]


@pytest.fixture(scope="module")
def route():
    return Policy.load(ROUTES).route


@pytest.mark.parametrize("task", TYPED)
def test_typed_questions_reach_their_task(route, task):
    assert [question for question in split(TYPED[task]) if route(question) != task] == []


def test_look_alikes_reach_no_task_that_can_be_certified(route):
    assert set(map(route, split(LOOK_ALIKES))) <= {None, "other-yes-no", "other-number"}


@pytest.mark.parametrize(
    ("question", "task"),
    [
        ("How many people are there? Answer in one or two words.", "SKI"),
        ('Is this true of the image? "There is a dog." Answer yes or no.', "SRC"),
        ("Give the bounding box of every dog in the image.", "OD"),
        ("Describe the dog.", "description"),
    ],
)
def test_phrases_still_route(route, question, task):
    assert route(question) == task


def test_every_class_is_known_in_every_kind_of_wording(route):
    names = split(CLASSES, ", ")
    assert len(names) == 80
    for name in names:
        article = "" if name in ("skis", "scissors") else "an " if name[0] in "aeiou" else "a "
        question = DOG.replace("a dog", article + name)
        reworded = {reword(str(n), "OE", question) for n in range(12)}
        assert {route(each) for each in {question, *reworded}} == {"OE"}, reworded


@pytest.mark.parametrize(("kind", "wordings"), WORDINGS.items())
def test_every_rewording_is_routed(route, kind, wordings):
    blanks = {"one": "a dog", "many": "dogs", "top": "top", "upper": "upper", "side": "middle"}
    assert [each for each in wordings if route(each.format(**blanks)) != kind[0]] == []


def test_rewording_keeps_a_position():
    question = "What word is written in the lower left part of the image? Answer with the word."
    for reworded in {reword(str(n), "OCR", question) for n in range(200)}:
        assert "lower left" in reworded or "bottom left" in reworded


def test_a_reworded_suite_differs_only_in_its_questions(tmp_path):
    item = {"image": "a.jpg", "task": "OE", "question": DOG, "answers": ["no"], "split": "tune"}
    items = [{**item, "id": str(n)} for n in range(200)]
    (tmp_path / "suite.jsonl").write_text("\n".join(map(json.dumps, items)))
    output = tmp_path / "elsewhere" / "out.jsonl"
    output.parent.mkdir()
    rewrite(tmp_path / "suite.jsonl", output)
    written = [json.loads(line) for line in output.read_text().splitlines()]
    assert 35 < sum(each["question"] == DOG for each in written) < 65
    assert all((output.parent / each["image"]).resolve() == tmp_path / "a.jpg" for each in written)
    assert [{**each, "question": DOG, "image": "a.jpg"} for each in written] == items
