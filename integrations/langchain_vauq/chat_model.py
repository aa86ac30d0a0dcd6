"""The chat model. Nothing leaves it until the policy has decided."""

import hashlib
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_config_list
from pydantic import Field

from langchain_vauq.messages import to_request
from vauq_guard import Guard, InputError, Request, Result

_Configs = RunnableConfig | Sequence[RunnableConfig] | None


class ChatVAUQ(BaseChatModel):
    """A local vision-language model behind a policy.

    Pass `guard=`, or `model=` with any other argument of `Guard.from_pretrained`. The verdict is in
    `response_metadata["vauq"]`.
    """

    guard: Guard = Field(exclude=True)
    allowed_folders: tuple[Path, ...] = ()
    """The only folders from which a path in a message is read."""

    def __init__(self, model: str | Path | None = None, **fields: Any) -> None:
        loading = {key: fields.pop(key) for key in fields.keys() - type(self).model_fields.keys()}
        if (model is None) == (fields.get("guard") is None):
            raise InputError("Pass ChatVAUQ either model= or guard=.")
        if isinstance(fields.get("allowed_folders"), str | Path):
            fields["allowed_folders"] = [fields["allowed_folders"]]
        if model is not None:
            fields["guard"] = Guard.from_pretrained(model, **loading)
        elif loading:
            raise InputError(
                f"With guard=, ChatVAUQ does not take {', '.join(sorted(loading))}. "
                "Decoding is greedy, and the guard and its policy set the rest."
            )
        elif not isinstance(fields["guard"], Guard):
            raise InputError(f"guard= takes a Guard, not {type(fields['guard']).__name__}.")
        super().__init__(**fields)

    @property
    def model_name(self) -> str:
        return self.guard.model_name

    @property
    def _llm_type(self) -> str:
        return "vauq-guard"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        """LangChain's cache key: one policy's verdict must not serve another."""
        policy = hashlib.sha256(self.guard.policy.model_dump_json().encode()).hexdigest()
        folders = list(map(str, self.allowed_folders))
        return {"model_name": self.model_name, "policy": policy, "allowed_folders": folders}

    def batch(self, inputs: list[Any], config: _Configs = None, **kwargs: Any) -> list[AIMessage]:
        return super().batch(inputs, self._paced(config, len(inputs)), **kwargs)

    async def abatch(
        self, inputs: list[Any], config: _Configs = None, **kwargs: Any
    ) -> list[AIMessage]:
        return await super().abatch(inputs, self._paced(config, len(inputs)), **kwargs)

    def _paced(self, config: _Configs, count: int) -> list[RunnableConfig]:
        """Enough calls at once to fill a batch, and too few to fill the queue."""
        return [
            {**own, "max_concurrency": own.get("max_concurrency") or self.guard.batch_size}
            for own in get_config_list(config, count)
        ]

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        result = self.guard.ask(self._request(messages, stop, kwargs))
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**self._reply(result)))])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        result = await self.guard.aask(self._request(messages, stop, kwargs))
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**self._reply(result)))])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        yield self._only_chunk(self.guard.ask(self._request(messages, stop, kwargs)))

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        yield self._only_chunk(await self.guard.aask(self._request(messages, stop, kwargs)))

    def _request(
        self, messages: list[BaseMessage], stop: list[str] | None, options: dict[str, Any]
    ) -> Request:
        if unknown := sorted(options.keys() - {"task", "stream"}) + ["stop"] * bool(stop):
            raise InputError(
                f"ChatVAUQ cannot honour {', '.join(unknown)}. "
                "Decoding is greedy, and the policy sets the rest."
            )
        return to_request(messages, self.allowed_folders, options.get("task"))

    def _reply(self, result: Result) -> dict[str, Any]:
        refusal = [
            {"type": "refusal", "refusal": result.message},
            {"type": "text", "text": result.message},
        ]
        verdict = result.without_drafts().model_dump(mode="json")
        return {
            "content": refusal if result.answer is None else result.answer,
            "response_metadata": {"model_name": self.model_name, "vauq": verdict},
        }

    def _only_chunk(self, result: Result) -> ChatGenerationChunk:
        message = AIMessageChunk(**self._reply(result), chunk_position="last")
        return ChatGenerationChunk(message=message)
