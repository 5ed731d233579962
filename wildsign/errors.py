"""Mistakes that the user can put right."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class WildsignError(Exception):
    """Its text is one sentence with the cause and the remedy."""


class NewerFormatError(WildsignError):
    def __init__(self, what: object, found: int, supported: int) -> None:
        super().__init__(f"{what} has format {found}, and this Wildsign reads up to {supported}: upgrade Wildsign.")


def first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0]


def first_problem(error: "ValidationError") -> str:
    problem = error.errors(include_input=False)[0]
    place = ".".join(str(part)[:40] for part in problem["loc"])
    reason = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {reason}" if place else reason


def printable(text: str) -> str:
    """With control characters spelt out, so that a file's name cannot steer a terminal or forge a line of a log."""
    return text if text.isprintable() else "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
