import pytest

from tests.samples import SMALL_MODEL, noise


@pytest.fixture(scope="session")
def real_model():
    """SmolVLM-256M in float32, and its processor."""
    from vauq_guard.runner.loading import load

    return load(SMALL_MODEL, "cpu", "float32", None)


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / "photo.png"
    noise().save(path)
    return path
