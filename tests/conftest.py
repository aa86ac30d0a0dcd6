import pytest

from tests.commands import command
from tests.samples import SMALL_MODEL, noise

__all__ = ["command"]
pytest_plugins = ["pytester"]


@pytest.fixture(scope="session")
def real_model():
    """SmolVLM-256M in float32, and its processor."""
    from vauq_guard.runner.hf.loading import load

    return load(SMALL_MODEL, "cpu", "float32")


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / "photo.png"
    noise().save(path)
    return path
