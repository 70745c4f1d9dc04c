"""Checks what a caller gave, and puts pydantic's errors into plain sentences."""

import json
import reprlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar, get_args, overload

from pydantic import BaseModel, TypeAdapter, ValidationError

from woodlot.errors import InputError, did_you_mean

MOST_SENTENCES = 5
SHOULD_BE = "Input should be "

Location = Sequence[int | str]


Kind = TypeVar("Kind")


@overload
def validated(kind: type[Kind], given: object, name: str | None = None) -> Kind: ...
@overload
def validated(kind: object, given: object, name: str | None = None) -> Any: ...
def validated(kind: object, given: object, name: str | None = None) -> Any:
    """`given` as that type. It is one argument if it has a `name`, and else a dict of arguments."""
    try:
        return _adapter(kind).validate_python(given)
    except ValidationError as error:
        place = ("body", name) if name else ("body",)
        errors = [each | {"loc": (*place, *each["loc"])} for each in error.errors()]
        message = describe_errors(errors, {name: given} if name else given, kind)
        raise InputError("invalid_request", message) from None


def as_json(value: Any) -> Any:
    """As a client would send it: with no NumPy or pandas objects, and with text for keys, such as classes."""
    if isinstance(value, Mapping):
        keys = (key if isinstance(key, str) else json.dumps(key) for key in map(as_json, value))
        return dict(zip(keys, map(as_json, value.values()), strict=True))
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(map(as_json, value)) if isinstance(value, list | tuple | range) else value


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def describe_errors(errors: Sequence[Mapping[str, Any]], body: object, body_type: object) -> str:
    """One sentence for each faulty field. Locations start with "body", "query" or "path", as FastAPI's do."""
    by_field = defaultdict(list)
    for error in errors:
        by_field[_field_name(error, body)].append(error)
    # When a member of a union failed further in, it is the one the caller meant.
    innermost = (name for name in by_field if not any(other.startswith(f"{name}.") for other in by_field))
    sentences = [_sentence(name, by_field[name], body_type) for name in islice(innermost, MOST_SENTENCES)]
    return " ".join(sentences)


def suggest(name: str, known: Collection[str]) -> str:
    """A sentence to append to an error about the unknown `name`."""
    return did_you_mean(name, known) or (f" Use one of: {', '.join(sorted(known))}." if known else "")


def _sentence(name: str, errors: list[Mapping[str, Any]], body_type: object) -> str:
    first = errors[0]
    match first["type"]:
        case "missing":
            return f"{name} is required."
        case "extra_forbidden":
            *parents, key = first["loc"][1:]
            return f"{name} is not a known field.{suggest(key, _field_names(body_type, parents))}"
        case "union_tag_invalid":
            key, tag, tags = (first["ctx"][part] for part in ("discriminator", "tag", "expected_tags"))
            known = tags.replace("'", "").split(", ")
            return f"{key.strip(chr(39))} cannot be {reprlib.repr(tag)}.{suggest(tag, known)}"
    # A union gives one error for each of its members.
    messages = dict.fromkeys(error["msg"].removeprefix("Value error, ") for error in errors)
    if all(message.startswith(SHOULD_BE) for message in messages):
        wanted = ", or ".join(message.removeprefix(SHOULD_BE) for message in messages)
        return f"{name} should be {wanted}, not {reprlib.repr(first['input'])}."
    return f"{name} is not valid: {'; '.join(messages).rstrip('.')}."


def _field_name(error: Mapping[str, Any], body: Any) -> str:
    """The path as the caller wrote it, without the labels that pydantic adds for members of unions."""
    source, *location = error["loc"]
    if source != "body":
        return f"The {source} parameter {location[0]}" if location else f"The {source}"
    path = []
    for part in location:
        if (isinstance(body, dict) and part in body) or (isinstance(body, list) and isinstance(part, int)):
            path.append(part)
            body = body[part]
    if error["type"] == "missing":
        path += location[-1:]
    return ".".join(map(str, path)) or "The body"


def _field_names(body_type: object, location: Location) -> set[str]:
    models = _models_in(body_type)
    for part in location:
        fields = [model.model_fields[part] for model in models if part in model.model_fields]
        inner = [model for field in fields for model in _models_in(field.annotation)]
        models = inner or [model for model in models if _has_tag(model, part)] or models
    return {name for model in models for name in model.model_fields}


def _models_in(annotation: object) -> list[type[BaseModel]]:
    if inner := get_args(annotation):
        return [model for argument in inner for model in _models_in(argument)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, BaseModel) else []


def _has_tag(model: type[BaseModel], tag: int | str) -> bool:
    return any(get_args(field.annotation) == (tag,) for field in model.model_fields.values())
