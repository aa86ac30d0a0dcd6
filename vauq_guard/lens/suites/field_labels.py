"""A row's `fields`: the right values of a JSON answer or of a tool call, by path."""

from collections.abc import Iterator, Sequence

from vauq_guard.errors import InputError, suggest
from vauq_guard.json_schema import Schema
from vauq_guard.lens.suites.requests import nested
from vauq_guard.lens.suites.rows import Cells, brief, column_name, is_blank
from vauq_guard.lens.suites.values import read_answers
from vauq_guard.structured_output.fields import path_of
from vauq_guard.structured_output.output_format import OutputFormat
from vauq_guard.structured_output.subschemas import Key, subschemas_at

_Labels = Iterator[tuple[str, tuple[str, ...]]]
COLUMN_PREFIX = "fields."


def has_field_labels(cells: Cells) -> bool:
    return any(not is_blank(own) for key, own in cells.items() if key.split(".")[0] == "fields")


def read_field_labels(cells: Cells, output_format: OutputFormat) -> dict[str, tuple[str, ...]]:
    """No label stands for null or an empty list. Keys that the schema lacks are left out."""
    if not has_field_labels(cells):
        return {}
    labels = _with_columns(cells)
    if output_format.schema is not None and not output_format.must_call:
        found = dict(_flattened(labels, output_format.schema))
    elif output_format.tools:
        found = dict(_of_calls(labels, output_format))
    else:
        raise InputError("'fields' labels need a schema or tools. Give one, or pass --schema FILE.")
    if not found:
        raise InputError(f"The schema names none of the row's 'fields', {brief.repr(labels)}.")
    return found


def _with_columns(cells: Cells) -> object:
    """A table may give each field a column, such as `fields.total`."""
    if not is_blank(cells.get("fields")):
        return nested("fields", cells["fields"])
    labels: Cells = {}
    for key, cell in cells.items():
        if key.startswith(COLUMN_PREFIX) and not is_blank(cell):
            *parents, name = key.split(".")[1:]
            inner = labels
            for parent in parents:
                if not isinstance(inner := inner.setdefault(parent, {}), dict):
                    raise InputError(f"'{key}' lies within another column's field.")
            inner[name] = cell
    return labels


def _of_calls(labels: object, output_format: OutputFormat) -> _Labels:
    """With one tool, its arguments alone will do."""
    tools = {tool.name: tool for tool in output_format.tools}
    for index, call in enumerate(labels if isinstance(labels, list) else [labels]):
        if not (isinstance(call, dict) and call.keys() == {"name", "arguments"}):
            if len(tools) > 1:
                raise InputError(
                    'With several tools, \'fields\' is {"name": ..., "arguments": ...}.'
                )
            call = {"name": next(iter(tools)), "arguments": call}
        if (name := str(call["name"])) not in tools:
            raise InputError(f"'fields' calls {name!r}, which is no tool. {suggest(name, tools)}")
        yield path_of((index, "name")), (name,)
        if call["arguments"]:
            yield from _flattened(call["arguments"], tools[name].parameters, (index, "arguments"))


def _flattened(
    label: object, schema: Schema, above: Sequence[Key] = (), keys: Sequence[Key] = ()
) -> _Labels:
    here = subschemas_at(schema, keys)
    if isinstance(label, dict) and label:
        declared = {column_name(k): k for own in here for k in own.get("properties", ())}
        for key, inner in label.items():
            if name := declared.get(column_name(key)):
                yield from _flattened(inner, schema, above, (*keys, name))
    elif label and isinstance(label, list) and any(own.get("type") == "array" for own in here):
        for index, inner in enumerate(label):
            yield from _flattened(inner, schema, above, (*keys, index))
    else:  # a list here holds several right spellings
        answers = (
            read_answers(label, in_table=False) if label or label is False or label == 0 else []
        )
        yield path_of((*above, *keys)), tuple(answers)
