"""What the guard asks of a model, and the runners that provide it."""
