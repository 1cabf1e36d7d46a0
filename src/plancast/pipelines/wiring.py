"""What the stages' pipelines have in common."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any


class _Fixed(partial):
    """A plain partial loses its name on the way to a worker process."""


def given(function: Callable[..., Any], *arguments: str) -> Callable[..., Any]:
    """A node's function with its first arguments fixed, which keeps its name and can be pickled."""
    fixed = update_wrapper(_Fixed(function, *arguments), function)
    del fixed.__wrapped__  # Kedro would check the inputs against the whole signature.
    return fixed


def named(action: str, subject: str) -> str:
    """A node's name, for a task or for a `task/vectorizer`."""
    return f"{action}_{subject.replace('/', '_')}"
