import numpy as np
import pandas as pd
import pytest

from plancast.errors import PlancastError
from plancast.vectorizers.bow import fit_bow
from plancast.vectorizers.glove import fit_glove
from plancast.vectorizers.glove_file import read_vectors
from plancast.vectorizers.glove_objective import cooccurrences, fit_factors
from plancast.vectorizers.settings import BowSettings, GloveSettings
from plancast.vectorizers.vectorizer import Vectorizer

TRAINING = pd.DataFrame(
    {
        "input": [f"scan {table}.{column}" for table in ("cats", "dogs") for column in "abc"] * 2,
        "target": ["seq_scan", "index_scan"] * 6,
    }
)
CLEAN = "scan 1 0 -2\ncats 0.5 4 1e-1\ndogs 0.5 4 1e-1\nother 9 9 9\n"


def glove(seed=0, **changes):
    values = {"path": None, "width": 8, "window": 3, "iterations": 20, "refinement_epochs": 50}
    return fit_glove(TRAINING, GloveSettings(**values | changes), seed)


def test_cooccurrences_fall_with_distance_and_stay_inside_a_sentence():
    counts = cooccurrences([[0, 1, 2, 3], [0, 1]], size=4, window=2).toarray()
    assert counts.tolist() == [[0, 2, 0.5, 0], [2, 0, 1, 0.5], [0.5, 1, 0, 1], [0, 0.5, 1, 0]]


def test_factors_reproduce_the_log_counts():
    rng = np.random.default_rng(0)
    counts = cooccurrences(rng.zipf(1.5, (200, 6)).clip(0, 9).tolist(), size=10, window=3)
    words, contexts = fit_factors(counts, 16, 400, rng)
    fitted = (words @ contexts.T)[counts.tocoo().coords]
    assert np.abs(fitted - np.log(counts.data)).mean() < 0.05


def test_fitted_vectors_repeat_and_are_refined():
    first = glove()
    assert first.origin == "fitted to the training corpus"
    assert first.embeddings["outputs"].shape == (len(first.outputs), 8)
    assert np.array_equal(first.embeddings["inputs"], glove().embeddings["inputs"])
    for other in (glove(seed=1), glove(refinement_epochs=0)):
        assert not np.array_equal(first.embeddings["inputs"], other.embeddings["inputs"])


def test_a_file_sets_the_width_and_the_starting_vectors(tmp_path):
    (tmp_path / "tiny.txt").write_text(CLEAN)
    vectorizer = glove(path=str(tmp_path / "tiny.txt"), refinement_epochs=0)
    cats, dogs, a, b = vectorizer.embeddings["inputs"][
        vectorizer.inputs.ids(["cats", "dogs", "a", "b"])
    ]
    assert (vectorizer.width, vectorizer.origin) == (3, "Stanford file tiny.txt")
    assert np.array_equal(cats, dogs)
    assert not np.allclose(a, b)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(" ", "\t").upper(),
        "4 3\n" + CLEAN,
        "Vectors of 2014\n" + CLEAN,
        CLEAN.replace("cats", "cats and dogs 7 7 7\ncats") + "Cats 8 8 8",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "v.txt").write_bytes(text.encode())
    vectors = read_vectors(tmp_path / "v.txt", {"scan", "cats", "absent"})
    assert {word: list(each) for word, each in vectors.items()} == {
        "scan": [1, 0, -2],
        "cats": pytest.approx([0.5, 4, 0.1]),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"scan 1 2 3\ncats 1 2", "line 2 does not hold 3 numbers"),
        (b"scan 1 2 3\ncats 1 2 nan", "line 2 does not hold 3 numbers"),
        (b"scan,1,2,3", "no line holds a word followed by numbers"),
        (b"PK\x03\x04\xff", "unzipped UTF-8"),
        (b"other 1 2 3", "no vector for any word"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    if content:
        (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(PlancastError, match=message):
        read_vectors(tmp_path / "v.txt", {"scan", "cats"})


def test_vectorizers_reload(tmp_path):
    fit_bow(TRAINING, BowSettings(width=4)).save(tmp_path / "bow")
    bow = Vectorizer.load(tmp_path / "bow")
    assert (bow.width, bow.embeddings, bow.outputs.words) == (4, None, ["index_scan", "seq_scan"])
    saved = glove()
    saved.save(tmp_path / "glove")
    loaded = Vectorizer.load(tmp_path / "glove")
    assert np.array_equal(loaded.embeddings["outputs"], saved.embeddings["outputs"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vectorizer.npz", b"PK\x03\x04", "no complete vectorizer"),
        ("vectorizer.json", b'{"vers', "no complete vectorizer"),
        ("vectorizer.json", b'{"version": 99}', "format 99"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(tmp_path, name, content, message):
    fit_bow(TRAINING, BowSettings(width=4)).save(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PlancastError, match=message):
        Vectorizer.load(tmp_path)
