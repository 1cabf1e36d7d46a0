import pytest
from hypothesis import given
from hypothesis import strategies as st

from plancast.vectorizers.cleansing import cleanse
from plancast.vectorizers.vocabulary import SPECIALS, UNKNOWN, Vocabulary


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Keep !, %, < but not ~, #.", "keep ! , % , < but not , ."),
        ("join_1 t1.a-T2.2B,t.2019", "join_1 t1 . a - t2 . 2b , t . 2019"),
        ("x>=10 AND y=.5 OR z<1.25 LIMIT $1;", "x > = and y = or z < limit"),
        ("scan Città.όνομα 顧客.नाम", "scan città . όνομα 顧客 . नाम"),
        ("append + +, hash", "append + + , hash"),
        ('{"Key":["a\\""]}', '{ " key " : [ " a \\ " " ] }'),
    ],
)
def test_cleansing(text, tokens):
    assert cleanse(text) == tokens.split()


@given(st.text() | st.sampled_from(SPECIALS))
def test_no_token_is_blank_spaced_or_special(text):
    tokens = cleanse(text)
    assert " ".join(tokens).split() == tokens
    assert not set(tokens) & set(SPECIALS)


def test_vocabulary_ranks_by_frequency_and_knows_what_it_lacks():
    vocabulary = Vocabulary.fit([["c", "b"], ["b", "a"]])
    assert vocabulary.words == ["b", "a", "c"]
    assert vocabulary.ids(["b", "z"]) == [len(SPECIALS), UNKNOWN]
