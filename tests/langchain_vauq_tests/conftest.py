import asyncio
import warnings

import pytest


@pytest.fixture(autouse=True)
def _scripted_answers_are_uncertified():
    warnings.filterwarnings("ignore", "with_structured_output gave an object that is uncertified")


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Invokes a Runnable, in one way and then in the other."""
    if request.param == "sync":
        return lambda runnable, *args, **options: runnable.invoke(*args, **options)
    return lambda runnable, *args, **options: asyncio.run(runnable.ainvoke(*args, **options))


@pytest.fixture(params=["local", "remote"])
def author(request):
    """Whether an agent's model is a ChatVAUQ, or another model that the guard checks."""
    return request.param
