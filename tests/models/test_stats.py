import cProfile
import pstats
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.ensemble import HistGradientBoostingClassifier

from plancast.evaluation.examples import encode_examples
from plancast.models.interface import Questions, TrainingData
from plancast.models.stats import trees
from plancast.models.stats.adapter import Stats
from plancast.models.stats.choices import LABELS, ROLES, STEPS, batch_of
from plancast.models.stats.examples import answer, examples_of
from plancast.models.stats.settings import StatsSettings
from plancast.planner.planner import Planner
from plancast.postgres.explain import explain_queries
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.vectorizers.stats.features import METHODS
from plancast.vectorizers.stats.tokens import Vectorized
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings

NESTED = """
    SELECT p.namelast, (SELECT max(s.salary) FROM salaries s WHERE s.playerid = p.playerid)
    FROM people p JOIN batting b ON b.playerid = p.playerid
    JOIN (SELECT teamid, yearid FROM teams WHERE w > 90 LIMIT 9) t
      ON t.teamid = b.teamid AND t.yearid = b.yearid
    WHERE p.playerid LIKE 'aa%' AND b.hr > (SELECT avg(hr) FROM pitching x WHERE x.g = b.g)
    ORDER BY p.playerid LIMIT 5
"""


@pytest.fixture(scope="module")
def catalog(lahman):
    return lahman[1]


@pytest.fixture(scope="module")
def plans(lahman):
    dsn, catalog = lahman
    settings = GeneratorSettings(
        count=700, min_tables=1, max_tables=4, size_decay=0.7, advanced_share=0.3, join_on_share=0.5
    )
    return explain_queries(dsn, catalog, generate_queries(catalog, settings, 7), 10)[0]


@pytest.fixture(scope="module")
def model(plans, catalog):
    data = TrainingData(plans[:550], plans[550:580], None, catalog, False)
    return Stats.fit(data, StatsSettings(width=32, batch_size=16, epochs=4, trees=4), 0, None)


def tokens_of(sql, catalog):
    return Vectorized(Planner(catalog), bind(sql, catalog)).tokens


def same(ours, theirs):
    return all(map(np.array_equal, ours, theirs))


def test_renaming_tables_and_columns_changes_no_input(catalog):
    def renamed(text):
        for old, new in {"people": "zz", "batting": "aa", "playerid": "k", "teams": "mm"}.items():
            text = text.replace(old, new)
        return text

    other = msgspec.json.decode(renamed(msgspec.json.encode(catalog).decode()), type=Catalog)
    assert not other.find("people")
    assert same(tokens_of(NESTED, catalog), tokens_of(renamed(NESTED), other))
    assert not same(tokens_of(NESTED, catalog), tokens_of(NESTED.replace("aa%", "b%"), catalog))


def test_cost_settings_change_no_input(plans, catalog):
    names = "seq_page random_page cpu_tuple cpu_index_tuple cpu_operator parallel_tuple"
    settings = {f"{name}_cost": "8" for name in names.split()} | {"work_mem": "64"}
    other = replace(catalog, settings=catalog.settings | settings)
    for sql in [NESTED, *plans["sql"][:100]]:
        assert same(tokens_of(sql, catalog), tokens_of(sql, other))


def test_no_path_is_costed_or_searched_to_answer(model, plans, catalog):
    def called(action):
        with cProfile.Profile() as profile:
            action()
        functions = [(Path(file), name) for file, _, name in pstats.Stats(profile).stats]
        own = [(file.stem, name) for file, name in functions if file.parent.name == "planner"]
        reads_settings = ("__init__", "number", "penalty", "_time_zone")
        return {module for module, name in own if name not in reads_settings}

    queries = pd.DataFrame({"database": plans["database"][0], "sql": [NESTED, *plans["sql"][:60]]})
    costing = {"costs", "scans", "join_paths", "nested_loops", "joins", "rels", "aggregates"}
    assert costing <= called(lambda: Planner(catalog).search(bind(NESTED, catalog)))
    used = called(lambda: model.predict(Questions(queries, "operator_impl", catalog, False)))
    assert "join_rows" in used and used.isdisjoint({*costing, "orders", "candidates"})


@pytest.mark.parametrize(
    ("task", "all_operators", "least"),
    [("operator_impl", False, 0.97), ("operator_order", False, 0.97), ("operator_impl", True, 0.9)],
)
def test_the_choices_of_a_plan_decode_to_its_target(plans, catalog, task, all_operators, least):
    def scored(tokens):
        return Oracle()

    class Oracle:
        def joins(self, places, splits):
            scores = np.zeros((len(tokens.sides), len(METHODS)))
            scores[choices.joins[:, 3], choices.joins[:, 4]] = 1
            return scores[splits]

        def labels(self, places):
            def step(roles):
                return np.where(roles < len(ROLES) - len(STEPS), 0, roles)

            scores = np.zeros((len(tokens.sizes), len(ROLES), len(LABELS)))
            scores[choices.labels[:, 0], step(choices.labels[:, 2]), choices.labels[:, 3]] = 1
            return scores[places[:, 0], step(places[:, 2])]

    right = []
    examples, _ = encode_examples(plans[:150], catalog, task, all_operators)
    examples = examples.merge(plans[["query_id", "plan"]])
    for i in range(len(examples)):
        one = examples[i : i + 1]
        if found := list(examples_of(one, catalog, all_operators)):
            tokens, choices = batch_of(found)
            answers = answer(Questions(one, task, catalog, all_operators), {"oracle": scored})
            right.append(answers["oracle"] == list(one["target"]))
    assert len(right) > 80 and np.mean(right) >= least


def test_it_learns_and_a_stored_model_answers_alike(model, plans, catalog, tmp_path):
    examples, _ = encode_examples(plans[580:], catalog, "operator_impl", False)
    questions = Questions(examples, "operator_impl", catalog, False)
    answers = model.predict(questions)
    usual = {"join": "hash_join", "scan": "seq_scan"}
    by_rule = [" ".join(map(usual.get, kinds.split())) for kinds in examples["kinds"]]
    for name in ("model", "trees"):
        assert (examples["target"] == answers[name]).mean() > 0.1 + np.mean(
            examples["target"] == by_rule
        )
    model.save(tmp_path)
    assert Stats.load(tmp_path).predict(questions) == answers


def test_each_query_gets_an_answer_or_an_empty_one(model, plans, catalog):
    def chain(count):
        joins = [f"JOIN people p{i} ON p{i}.weight = p{i - 1}.height" for i in range(1, count)]
        return f"SELECT 1 FROM people p0 {' '.join(joins)}"

    def labels(*texts):
        queries = pd.DataFrame({"database": plans["database"][0], "sql": texts})
        answers = model.predict(Questions(queries, "operator_impl", catalog, False))
        return [len(each.split()) for each in answers["model"]]

    assert labels("SELECT FROM nowhere", chain(14), chain(25), "SELECT 1") == [0, 13, 0, 0]
    assert labels("SELECT 1") == [0]


@pytest.mark.parametrize("classes", [[1, 3], [0, 2, 3]])
def test_stored_trees_score_as_scikit_learn_does(classes, monkeypatch):
    fitted, fit = [], HistGradientBoostingClassifier.fit
    monkeypatch.setattr(
        HistGradientBoostingClassifier, "fit", lambda *given: fitted.append(fit(*given)) or given[0]
    )
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 5)).round(1).astype(np.float32)
    targets = np.array(classes)[(3 * rows[:, 0] + rows[:, 1] ** 2).astype(int) % len(classes)]
    odds = np.exp(trees._fit(rows, targets, 5, 6, 0).outputs(rows))
    chances = odds / odds.sum(axis=1, keepdims=True)
    assert chances[:, classes] == pytest.approx(fitted[0].predict_proba(rows))
