"""One request's way through the guard. Start with `loop.py`."""
