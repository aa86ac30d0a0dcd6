"""LangChain's many forms of a tool and of a schema, as JSON Schema."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from pydantic import BaseModel
from pydantic.errors import PydanticUserError
from pydantic.json_schema import GenerateJsonSchema

from vauq_guard import InputError, Tool

_CHOICES = {None: "auto", False: "auto", True: "any", "required": "any"}


class _WithDecimalDigits(GenerateJsonSchema):
    """Pydantic's own schema for a Decimal admits answers that the class refuses, like "$5"."""

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        number, _ = super().decimal_schema(schema)["anyOf"]
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        whole = None if digits is None else digits - (places or 0)
        if places is not None:
            number.setdefault("multipleOf", float(f"1e-{places}"))
        if whole is not None:
            number.setdefault("exclusiveMinimum", -(10**whole))
            number.setdefault("exclusiveMaximum", 10**whole)
        before = "0" if whole == 0 else rf"\d{{1,{whole or ''}}}"
        after = r"\d*" if places is None else rf"\d{{0,{places}}}0*"
        pattern = rf"^[+-]?{before}(\.{after})?$"
        return {"anyOf": [number, {"type": "string", "pattern": pattern}]}


def openai_tool(tool: Any) -> dict[str, Any]:
    try:
        converted = convert_to_openai_tool(tool)
    except (ValueError, TypeError, KeyError, PydanticUserError) as error:
        raise InputError(f"Cannot read a tool or a schema. {error}") from error
    if "name" not in converted.get("function", ()):
        raise InputError(
            f"The tool of the type '{converted.get('type')}' is a provider's own. "
            "The guard takes only tools with a name and a JSON Schema."
        )
    return converted


def tool_fields(tools: Sequence[Any], choice: Any) -> dict[str, Any]:
    """A Request's `tools` and `tool_choice`."""
    if isinstance(choice, Mapping):  # OpenAI's and Anthropic's forms
        choice = choice.get("function", choice).get("name") or choice.get("type", "")
    if not isinstance(choice, str | bool | None):
        raise InputError(f"tool_choice is 'auto', 'any', 'none' or a tool's name, not {choice!r}.")
    if choice == "none":
        return {}
    functions = [openai_tool(tool)["function"] for tool in tools]
    return {
        "tool_choice": _CHOICES.get(choice, choice),
        "tools": [
            Tool(
                name=function["name"],
                description=function.get("description") or "",
                parameters=function.get("parameters") or {"type": "object", "properties": {}},
            )
            for function in functions
        ],
    }


def output_schema_of(form: Any) -> dict[str, Any] | None:
    """From a class, a JSON Schema, a tool, or OpenAI's `response_format`."""
    if form is None or form == {"type": "text"}:
        return None
    if form == {"type": "json_object"}:
        return {"type": "object"}
    if isinstance(form, type) and issubclass(form, BaseModel):
        try:
            return form.model_json_schema(schema_generator=_WithDecimalDigits)
        except PydanticUserError as error:
            raise InputError(f"{form.__name__} has no JSON Schema. {error.message}") from error
    if isinstance(form, Mapping):
        form = form.get("json_schema", form)
        if "name" in form and "schema" in form:
            return dict(form["schema"])
        if not form.keys() & {"name", "function", "toolSpec"}:
            return dict(form)
    return convert_to_json_schema(openai_tool(form))
