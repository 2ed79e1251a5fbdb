"""pydantic's and PyYAML's errors as short text. It quotes no value, since one may be a key."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails
    from yaml import YAMLError


def field_of(problem: "ErrorDetails") -> str:
    return ".".join(map(str, problem["loc"]))


def problem_text(problem: "ErrorDetails", reason: str = "") -> str:
    """`field: reason`, where the reason is pydantic's own unless one is given."""
    reason = reason or problem["msg"].removeprefix("Value error, ")
    return f"{field}: {reason}" if (field := field_of(problem)) else reason


def first_problem(error: "ValidationError") -> str:
    return problem_text(error.errors()[0])


def invalid_yaml(source: object, error: "YAMLError") -> str:
    mark = getattr(error, "problem_mark", None)
    place = f", line {mark.line + 1}" if mark else ""
    problem = getattr(error, "problem", None) or "save it as UTF-8 text"
    return f"{source}{place} is not valid YAML: {problem}"
