from importlib.metadata import EntryPoint

import pandas as pd
import pytest

from plancast.errors import PlancastError
from plancast.models import registry
from plancast.models.answers import cleansed_answers
from plancast.models.interface import Model, Questions
from plancast.models.repeats import Repeats


class Parrot(Model):
    tasks = ("operator_impl",)

    def __init__(self, answer):
        self.answer = answer

    @classmethod
    def fit(cls, data, settings, seed, progress):
        return cls(seed)

    def predict(self, questions):
        return self.answer

    def save(self, folder):
        assert not any(folder.iterdir())
        (folder / "answer").write_text(self.answer)

    @classmethod
    def load(cls, folder):
        return cls((folder / "answer").read_text())


QUESTIONS = Questions(pd.DataFrame({"sql": ["", ""]}), "operator_impl", None, False)


def test_texts_are_cleansed_and_tokens_are_left_as_they_are():
    found = cleansed_answers(Parrot({"model": ["Hash_Join 3 a.b", ["t", ".", "1"]]}), QUESTIONS)
    assert list(found["model"]) == ["hash_join a . b", "t . 1"]


@pytest.mark.parametrize("answer", [{"model": ["one"]}, {"other": ["a", "b"]}, ["a", "b"]])
def test_an_answer_of_the_wrong_shape_is_explained(answer):
    with pytest.raises(PlancastError, match=r"Parrot\.predict .* `model` .* 2 queries"):
        cleansed_answers(Parrot(answer), QUESTIONS)


def test_repeats_are_stored_so_that_the_first_opens_by_itself(tmp_path):
    Repeats.fit(3, lambda repeat: Parrot(str(repeat))).save(tmp_path)
    assert [each.answer for each in Repeats.load(tmp_path, Parrot.load)] == ["0", "1", "2"]
    assert Parrot.load(tmp_path).answer == "0"


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("bow", "plancast.models.graph.adapter:Graph", "a name of its own"),
        ("my-model", "plancast.models.graph.adapter:Graph", "a name of its own"),
        ("mine", "no_such_module:Mine", "does not load"),
        ("mine", "pathlib:Path", "a subclass of Model"),
    ],
)
def test_a_bad_entry_point_is_named(monkeypatch, name, target, message):
    monkeypatch.setattr(registry, "entry_points", lambda group: [EntryPoint(name, target, group)])
    with pytest.raises(PlancastError, match=f"`{name} = {target}`.*{message}"):
        registry.models.__wrapped__()
