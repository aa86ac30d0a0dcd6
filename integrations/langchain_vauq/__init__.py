"""vauq-guard as a LangChain chat model."""

from langchain_vauq.chat_model import ChatVAUQ

__all__ = ["ChatVAUQ"]
