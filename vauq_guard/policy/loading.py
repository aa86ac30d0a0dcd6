"""Policies from YAML files and presets, with each fault named by file and line."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TypeVar

import regex
from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from vauq_guard import limits
from vauq_guard.errors import PolicyError, suggest
from vauq_guard.policy.validation import InvalidPolicyError, Place

_Policy = TypeVar("_Policy")
_MOST_PROBLEMS_SHOWN = 20
_MOST_ALIASES = 1_000
_LIST_MARKS = regex.compile("[\uff0c\u3001\uff1b]")
_CURLY_QUOTED = regex.compile(r"^\p{Quotation_Mark}(.+)\p{Quotation_Mark}$")


def presets_folder() -> Path:
    """The wheel holds the checkout's `policies` folder as `vauq_guard/presets`."""
    package = Path(__file__).parents[1]
    return package / "presets" if (package / "presets").is_dir() else package.parent / "policies"


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(presets_folder().glob("*.yaml"))}


def read_policy(source: str | PathLike[str], build: Callable[..., _Policy]) -> tuple[_Policy, Path]:
    """The policy, and the folder that holds it."""
    if not isinstance(source, str | PathLike):
        raise PolicyError(
            f"A policy is a path, a preset's name or a Policy, not {type(source).__name__}."
        )
    path = presets().get(source.casefold()) if isinstance(source, str) else None
    try:
        path = path or Path(source).expanduser()
        with path.open("rb") as file:
            content = file.read(limits.MAX_POLICY_BYTES + 1)
    except FileNotFoundError:
        advice = "" if Path(source).suffix else f" It is no preset. {suggest(source, presets())}"
        raise PolicyError(f"{source}: there is no such file.{advice}") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise PolicyError(f"{source}: cannot read the policy: {error}") from error
    return read_yaml(content, str(source), build), path.parent


def read_yaml(content: bytes, name: str, build: Callable[..., _Policy]) -> _Policy:
    if len(content) > limits.MAX_POLICY_BYTES:
        raise PolicyError(f"{name}: a policy may have {limits.MAX_POLICY_BYTES:,} bytes at most.")
    try:
        _check_nesting(content, name)
        root = _yaml().compose(content)
        _check_keys(root, name, set())
        fields = root and _yaml().constructor.construct_document(root)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise PolicyError(
            f"{name}:{mark.line + 1}: this is not valid YAML: {error.problem}. "
            "Check the brackets and quotes here and just above, and indent with spaces."
        ) from None
    except (YAMLError, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise PolicyError(f"{name}: this is not valid YAML in UTF-8: {cause}") from None
    if not isinstance(fields, dict):
        raise PolicyError(f"{name}:1: a policy is keys and values. Start with 'version: 1'.")
    try:
        return build(**{str(key): value for key, value in fields.items()})
    except InvalidPolicyError as error:
        located = sorted((_line_of(root, found.place), str(found)) for found in error.problems)
        lines = [f"{name}:{line}: {text}" for line, text in located[:_MOST_PROBLEMS_SHOWN]]
        raise PolicyError("\n".join(lines)) from None


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _check_nesting(content: bytes, name: str) -> None:
    depth = aliases = 0
    for event in _yaml().parse(content):
        depth += isinstance(event, events.CollectionStartEvent)
        depth -= isinstance(event, events.CollectionEndEvent)
        aliases += isinstance(event, events.AliasEvent)
        if depth > limits.MAX_POLICY_DEPTH or aliases > _MOST_ALIASES:
            raise PolicyError(
                f"{name}:{event.start_mark.line + 1}: a policy may nest "
                f"{limits.MAX_POLICY_DEPTH} levels deep and use {_MOST_ALIASES:,} aliases at most."
            )


def _check_keys(node: nodes.Node, name: str, seen: set[int]) -> None:
    if id(node) in seen or not isinstance(node, nodes.CollectionNode | nodes.MappingNode):
        return
    seen.add(id(node))
    first_lines: dict[str, int] = {}
    for child in node.value:
        if isinstance(node, nodes.MappingNode):
            key, child = child
            line = key.start_mark.line + 1
            if not isinstance(key, nodes.ScalarNode):
                raise PolicyError(f"{name}:{line}: a key must be a plain name.")
            if key.value in first_lines:
                raise PolicyError(
                    f"{name}:{line}: the key '{key.value}' is repeated from line "
                    f"{first_lines[key.value]}. Merge the two, or remove one."
                )
            first_lines[key.value] = line
            if key.value == "match":
                _read_as_meant(child)
            for _, phrases in child.value if key.value == "words" and child.id == "mapping" else ():
                _read_as_meant(phrases)
        _check_keys(child, name, seen)


def _read_as_meant(phrases: nodes.Node) -> None:
    """YAML takes curly quotes and Chinese commas for letters, so such a phrase would never match.

    Within straight quotes they stay.
    """
    items = phrases.value if isinstance(phrases, nodes.SequenceNode) else [phrases]
    read = []
    for item in items:
        if (
            not isinstance(item, nodes.ScalarNode)
            or item.style
            or not str(item.tag).endswith(":str")
        ):
            read.append(item)
            continue
        parts = _LIST_MARKS.split(item.value) if getattr(phrases, "flow_style", 0) else [item.value]
        bare = (_CURLY_QUOTED.sub(r"\1", part.strip()) for part in parts if part.strip())
        read += [nodes.ScalarNode(item.tag, text, item.start_mark, item.end_mark) for text in bare]
    if read:
        phrases.value = read if isinstance(phrases, nodes.SequenceNode) else read[0].value


def _line_of(node: nodes.Node, place: Place) -> int:
    """The line of the deepest part of the place that the file spells out."""
    line: int = node.start_mark.line
    for part in place:
        if isinstance(node, nodes.MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, nodes.SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        else:
            break
        if str(part) not in children:
            break
        start, node = children[str(part)]
        line = start.start_mark.line
    return line + 1
