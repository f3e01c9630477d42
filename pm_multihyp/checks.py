"""Checks of arguments, with messages that name the argument and the cure."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of the choices."""
    comparable = isinstance(value, str | Integral) and not isinstance(value, bool)
    if not comparable or value not in choices:
        raise ValueError(f"{name}={value!r} is not an option. Use one of {list(choices)}.")


def check_count(name: str, value: Any, least: int, most: float = float("inf")) -> None:
    """Refuse a value that is not a whole number within the limits."""
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        limits = f"of at least {least}" if most == float("inf") else f"from {least} to {most:,}"
        raise ValueError(f"{name}={value!r} is out of range. Use a whole number {limits}.")


def check_between(name: str, value: Any, low: float, high: float = float("inf")) -> None:
    """Refuse a value that is not a number strictly between the limits."""
    if not isinstance(value, Real) or not low < float(value) < high:
        limits = f"above {low}" if high == float("inf") else f"strictly between {low} and {high}"
        raise ValueError(f"{name}={value!r} is out of range. Use a finite number {limits}.")


def check_callable(name: str, value: Any) -> None:
    """Refuse a value that is not a function."""
    if not callable(value):
        raise ValueError(f"{name}={value!r} is not a function. Pass one that takes an array.")


class ConvergenceWarning(UserWarning):
    """A fit has not converged, so its results should not be trusted.

    Examples
    --------
    To stop at such a fit:

    >>> import warnings
    >>> warnings.simplefilter("error", mh.ConvergenceWarning)
    """
