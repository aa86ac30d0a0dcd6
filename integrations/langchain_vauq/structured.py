"""From a reply to the object that `with_structured_output` gives."""

import json
import warnings
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.utils.pydantic import is_basemodel_subclass

from langchain_vauq.replies import RefusalError, refused_by_guard, result_in
from vauq_guard import GuardError

# The same words each time, so that Python shows them once.
_UNCERTIFIED = (
    "with_structured_output gave an object that is uncertified: no error rate is proved for it. "
    "Pass include_result=True to see why, and which of its fields are certified."
)


class _UnparsedError(GuardError, OutputParserException):
    """An answer that may be shown breaks a rule of its class that JSON Schema does not hold."""


def parser(schema: Any, include_raw: bool, include_result: bool) -> Runnable[AIMessage, Any]:
    """LangChain's own parsers complete JSON that was cut short, and raise without the verdict."""

    def alone(reply: AIMessage) -> Any:
        value = _parse(schema, reply)
        if not result_in(reply).certified:  # the object has no place to say so
            warnings.warn(_UNCERTIFIED, stacklevel=1)
        return value

    def in_dict(reply: AIMessage) -> dict[str, Any]:
        included: dict[str, Any] = {"raw": reply} if include_raw else {}
        if include_result:
            included["result"] = result_in(reply)
        try:
            return included | {"parsed": _parse(schema, reply), "parsing_error": None}
        except GuardError as error:
            return included | {"parsed": None, "parsing_error": error}

    parse = in_dict if include_raw or include_result else alone
    return RunnableLambda(parse, name="parse_structured_output")


def _parse(schema: Any, reply: AIMessage) -> Any:
    if refused_by_guard(reply):
        raise RefusalError(reply)
    try:
        value = reply.tool_calls[0]["args"] if reply.tool_calls else json.loads(reply.text)
        if not (isinstance(schema, type) and is_basemodel_subclass(schema)):
            return value
        model: Any = schema
        if hasattr(model, "model_validate_json"):
            return model.model_validate_json(json.dumps(value))
        return model.parse_obj(value)  # pydantic 1
    except ValueError as error:
        raise _UnparsedError(
            f"The answer does not fit the schema: {error}", llm_output=reply.text
        ) from error
