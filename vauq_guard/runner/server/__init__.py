"""A model behind OpenAI's chat completions. Nothing here imports torch."""
