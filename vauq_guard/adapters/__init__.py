"""The forms in which callers reach a guard: plain arguments, and LangChain's Runnable."""
