"""What the stages' pipelines have in common."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any


def given(function: Callable[..., Any], *arguments: str) -> Callable[..., Any]:
    """A node's function with its first arguments fixed, which keeps its name and can be pickled."""
    fixed = update_wrapper(partial(function, *arguments), function)
    del fixed.__wrapped__  # Kedro would check the inputs against the whole signature.
    return fixed
