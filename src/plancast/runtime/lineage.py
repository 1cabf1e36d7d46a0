"""Tie each dataset of a run to the parameters and versions that it rests on."""

from collections.abc import Iterator
from typing import Any

from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline

from plancast.errors import PlancastError
from plancast.runtime.manifest import Manifest, combined_lineage
from plancast.runtime.parameters import flattened
from plancast.runtime.reuse import Reusing
from plancast.runtime.stored import Stored

_PARAMETER = "params:"
_NAME = "params:name."  # See catalog.yml.


class Lineage:
    """A catalog, seen through the graph of all the project's nodes."""

    def __init__(self, project: Pipeline, catalog: CatalogProtocol) -> None:
        self._catalog = catalog
        self._parameters: dict[str, dict[str, Any]] = {}
        self._makers = {output: node for node in project.nodes for output in node.outputs}

    def bind(self, pipeline: Pipeline) -> None:
        """Pin the versions that a run reads and writes. Refuses stale or mismatched inputs."""
        if unknown := sorted(name for name in pipeline.datasets() if name not in self._catalog):
            raise PlancastError(
                f"The catalog has no entry for {', '.join(unknown)}. Check conf/base/catalog*.yml."
            )
        inputs = self._stored(sorted(pipeline.inputs()))
        for name, dataset in inputs.items():
            if dataset.pinned:
                self._check_parameters(name, dataset.manifest())
            else:
                dataset.pin(self._current_version(name))
        combined_lineage({name: dataset.lineage(name) for name, dataset in inputs.items()})
        for node in pipeline.nodes:
            for name, dataset in (outputs := self._stored(node.outputs)).items():
                dataset.files.check()
                dataset.will_be_made(self.parameters_of(name), self._stored(node.inputs))
            if (rule := getattr(node.func, "reusable", None)) and [*outputs] == node.outputs:
                until = self._stored([rule.until])[rule.until] if rule.until else None
                node.func = Reusing(node.func, outputs, until)

    def parameters_of(self, name: str) -> dict[str, Any]:
        """This run's value of each parameter upstream of a dataset."""
        if name not in self._parameters:
            found = self._parameters[name] = {}
            if name.startswith(_PARAMETER) and not name.startswith(_NAME):
                found |= flattened(self._catalog.load(name), name.removeprefix(_PARAMETER))
            for each in self._makers[name].inputs if name in self._makers else ():
                found |= self.parameters_of(each)
        return self._parameters[name]

    def matching(self, name: str) -> tuple[str, Manifest] | None:
        """The newest stored version that was made with this run's parameters."""
        versions = self._manifests(name)
        return next((each for each in versions if not self._changed(name, each[1])), None)

    def _changed(self, name: str, manifest: Manifest) -> list[str]:
        """The parameters that differ from this run's. One that is absent counts as null."""
        wanted, stored = self.parameters_of(name), manifest.parameters
        return [key for key in wanted | stored if wanted.get(key) != stored.get(key)]

    def _current_version(self, name: str) -> str:
        if not (found := self.matching(name)):
            for _, newest in self._manifests(name):
                self._check_parameters(name, newest)
            raise PlancastError(f"`{name}` has not been made yet. {self._remedy(name)}")
        version, manifest = found
        for ancestor, source in manifest.made_from.items():
            newest_ancestor = self.matching(ancestor)
            if newest_ancestor and newest_ancestor[1].fingerprint != source.fingerprint:
                raise PlancastError(
                    f"`{ancestor}` has changed since `{name}` was made from it. "
                    "Run the stages after it again, or a whole experiment."
                )
        return version

    def _check_parameters(self, name: str, manifest: Manifest) -> None:
        wanted, stored = self.parameters_of(name), manifest.parameters
        if changed := self._changed(name, manifest):
            shown = ["workload.name"] if "workload.name" in changed else changed
            then, now = (
                ", ".join(f"{key}={values.get(key)}" for key in shown)
                for values in (stored, wanted)
            )
            raise PlancastError(
                f"The stored `{name}` was made with {then}, but this run has {now}. "
                f"Pass the same --env and --params as then, or make it anew. {self._remedy(name)}"
            )

    def _remedy(self, name: str) -> str:
        stage = self._makers[name].namespace_prefixes[0]
        return f"Run the `{stage}` stage first, or a whole experiment."

    def _manifests(self, name: str) -> Iterator[tuple[str, Manifest]]:
        for dataset in self._stored([name]).values():
            yield from dataset.manifests()

    def _stored(self, names: list[str]) -> dict[str, Stored]:
        datasets = {name: self._catalog.get(name) for name in names}
        return {name: each for name, each in datasets.items() if isinstance(each, Stored)}
