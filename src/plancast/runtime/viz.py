"""What Kedro-Viz cannot be configured to do: open as the stages, and know a version's size."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline

from plancast.errors import PlancastError
from plancast.runtime.project import current_project
from plancast.runtime.stored import Stored


def open_as_stages() -> None:
    """In Kedro-Viz's server, send the bare address to the view with no datasets between stages."""
    if not (apps := sys.modules.get("kedro_viz.api.apps")):
        return
    create = apps.create_api_app_from_project

    async def redirect(request: Any, serve: Any) -> Any:
        if request.url.path == "/" and not {*request.query_params} - {"pid"}:
            address = request.url.include_query_params(types="nodes")
            return apps.Response(status_code=307, headers={"location": f"?{address.query}"})
        return await serve(request)

    def redirecting(*arguments: Any) -> Any:
        (app := create(*arguments)).middleware("http")(redirect)
        return app

    vars(apps)["create_api_app_from_project"] = redirecting


class SizeHooks:
    """Kedro-Viz's own hook measures only data frames, in the main process, of the last run."""

    @hook_impl
    def after_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: CatalogProtocol
    ) -> None:
        if (project := Path(run_params["project_path"])) != current_project(project):
            return
        path, sizes = project / ".viz/stats.json", {}
        with suppress(OSError, ValueError):
            sizes = dict(json.loads(path.read_bytes()))
        for name in pipeline.all_outputs():
            with suppress(PlancastError):
                if isinstance(made := catalog.get(name), Stored):
                    size = made.files.du(str(made.filepath))
                    sizes[name] = made.manifest().shape | {"file_size": size}
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(sizes), encoding="utf-8")

    on_pipeline_error = after_pipeline_run
