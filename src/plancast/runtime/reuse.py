"""Skip a costly node whose outputs are stored, and were made just as it would make them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any, TypeVar

import msgspec

from plancast.errors import PlancastError
from plancast.runtime.code import code_fingerprint
from plancast.runtime.console import say
from plancast.runtime.stored import Copy, Stored

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class reusable:
    """Marks a node's function, which is left as it is. The console says "Reusing the `what`"."""

    what: str
    # From the node's inputs to the classes or functions that it finds only as it runs.
    uses: Callable[..., Sequence[Any]] | None = None
    # From the stored outputs and then the node's inputs to whether they must be made again.
    unless: Callable[..., bool] | None = None
    # Measurements differ each time, and are reused only until this dataset is made from them.
    until: str | None = None

    def __call__(self, function: F) -> F:
        vars(function)["reusable"] = self
        return function


class Reusing:
    """Stands in for a reusable node's function during one run."""

    __wrapped__: Any

    def __init__(self, function: Any, outputs: dict[str, Stored], until: Stored | None) -> None:
        update_wrapper(self, function, updated=())
        self._outputs, self._until = outputs, until

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        function, rule = self.__wrapped__, self.__wrapped__.reusable
        code = code_fingerprint(function, *(rule.uses(*inputs, **named) if rule.uses else ()))
        for output in self._outputs.values():
            sources = {name: each.fingerprint for name, each in output.made_from().items()}
            made = [code, output.parameters, sources, output.dataset]
            output.recipe = hashlib.sha256(msgspec.json.encode(made, order="sorted")).hexdigest()
        if version := self._reusable_version():
            stored = (output.read(version) for output in self._outputs.values())
            if not (rule.unless and rule.unless(list(stored), *inputs, **named)):
                say(f"Reusing the {rule.what} (`{next(iter(self._outputs))}`).")
                copies = [Copy(version)] * len(self._outputs)
                return copies if copies[1:] else copies[0]
        return function(*inputs, **named)

    def _reusable_version(self) -> str | None:
        """The newest run that made all the outputs by this recipe, unless they are damaged."""
        versions = set.intersection(
            *(
                {version for version, each in output.manifests() if each.recipe == output.recipe}
                for output in self._outputs.values()
            )
        )
        later = [each.made_from for _, each in self._until.manifests()] if self._until else []
        used = {each[name].version for each in later for name in self._outputs if name in each}
        if not versions or (version := max(versions)) in used:
            return None
        with suppress(PlancastError):
            for output in self._outputs.values():
                with output.opened(version):
                    pass
            return version
        return None
