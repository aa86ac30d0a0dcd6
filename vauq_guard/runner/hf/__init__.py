"""Runs a transformers model. This is the only package that imports torch and transformers."""

import importlib.util

from vauq_guard.errors import ModelError

if not (importlib.util.find_spec("torch") and importlib.util.find_spec("transformers")):
    raise ModelError(
        "A model in this process needs torch and transformers, which the light install lacks. "
        "Use Guard.from_server or --server, or run `pip install .` in the clone."
    )
