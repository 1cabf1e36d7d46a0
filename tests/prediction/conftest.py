from pathlib import Path

import pytest
import yaml

from plancast.models.graph.settings import GraphSettings
from plancast.models.graph.training import train_graph_model
from plancast.postgres.explain import explain_queries
from plancast.prediction.folder import save_model
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings


@pytest.fixture(scope="package")
def graph_settings():
    file = Path(__file__).parents[2] / "conf/base/parameters_graph.yml"
    shipped = yaml.safe_load(file.read_text())["graph"]
    return GraphSettings(**shipped | {"max_epochs": 8, "batch_size": 16})


@pytest.fixture(scope="package")
def planned():
    def plan(dsn, catalog, count, tables, seed):
        shape = {"size_decay": 0.7, "advanced_share": 0.1, "join_on_share": 1.0}
        settings = GeneratorSettings(count=count, min_tables=1, max_tables=tables, **shape)
        return explain_queries(dsn, catalog, generate_queries(catalog, settings, seed), 10)[0]

    return plan


@pytest.fixture(scope="package")
def folder(lahman, planned, graph_settings, tmp_path_factory):
    plans = planned(*lahman, 300, 4, seed=1)
    model = train_graph_model(plans[:240], plans[240:], lahman[1], graph_settings, seed=0)
    save_model(folder := tmp_path_factory.mktemp("model"), model, lahman[1])
    return folder
