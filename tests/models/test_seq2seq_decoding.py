"""Grammars, search, phrases and batches: everything around the network."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plancast.models.seq2seq.batches import by_length
from plancast.models.seq2seq.codec import read_source
from plancast.models.seq2seq.grammar import (
    PLAN_GRAMMARS,
    AnyTokens,
    Labels,
    Permutation,
    follow,
    well_formed,
)
from plancast.models.seq2seq.phrases import Phrases
from plancast.models.seq2seq.search import Beam
from plancast.models.seq2seq.tree_grammar import TreeGrammar
from plancast.vectorizers.cleansing import cleanse

TREE = "inner hash join s.a-t.b,s.c-t.d, seq scan s, hash, seq scan, table scan t.x,t.y"
SCAN = {"Node Type": "Seq Scan", "Filter": "(\"a\" = '{\\')", "Sets": [{"Keys": [["a"], []]}]}
PLAN = json.dumps({"Node Type": "Nested Loop", "Inner Unique": True, "Plans": [SCAN, SCAN]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TREE, True),
        ("append + +, seq scan hash, parallel index only scan sales.limit", True),
        ("seq scan, table scan sort.result +, plain aggregate, result", True),
        ("bitmap heap scan t, bitmapor + +, bitmap index scan, bitmap index scan", True),
        ("", False),
        ("inner hash join s.a-t.b, seq scan s", False),
        ("seq scan s, seq scan t", False),
        ("seq scan, table scan t.", False),
        ("inner hash join s.a, seq scan s, seq scan t", False),
        ("quick scan t", False),
    ],
)
def test_well_formed_trees(text, expected):
    assert well_formed(cleanse(text), "full_plan") is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PLAN, True),
        (PLAN[:-1], False),
        (PLAN + "}", False),
        (json.dumps({"Node Type": "Nested Loop", "Plans": [SCAN]}), False),
        ('{"Node Type": "Sort"}', False),
        ('{"Node Type": "Quick Scan"}', False),
        ('{"Node Type": "Result", "Alias": "a", "Alias": "b"}', False),
        ('{"Node Type": "Result", "Key": ["a",]}', False),
    ],
)
def test_well_formed_json(text, expected):
    assert well_formed(cleanse(text), "raw_plan") is expected


def test_columns_come_from_the_input():
    grammar = TreeGrammar(read_source("scan t.x", "scan").tokens)
    assert follow(grammar, grammar.start, cleanse("seq scan, table scan t.x"))
    assert not follow(grammar, grammar.start, cleanse("seq scan, table scan t.y"))


def search(grammar, choices, costs_after, width=1, max_steps=60):
    beam = Beam(0, ["<eos>", *choices], grammar, width, max_steps)
    while beam.live:
        beam.extend(np.array([costs_after(each.steps[1:]) for each in beam.live], float), 0)
    return beam.result()


def search_at_random(grammar, choices, seed, width, max_steps):
    rng = np.random.default_rng(seed)
    return search(grammar, choices, lambda _: rng.random(len(choices) + 1), width, max_steps)


SEARCHES = {
    "seed": st.integers(0, 999),
    "width": st.integers(1, 3),
    "max_steps": st.integers(1, 80),
}


@given(task=st.sampled_from(["full_plan", "raw_plan"]), **SEARCHES)
def test_any_model_decodes_a_well_formed_plan(task, **options):
    choices = sorted(set(cleanse(TREE if task == "full_plan" else PLAN)) - {"\\"})
    choices += ["+", ', " plans " : [']
    tokens = search_at_random(PLAN_GRAMMARS[task], choices, **options)
    assert well_formed(tokens, task)
    if task == "raw_plan":
        assert next(iter(json.loads("".join(tokens)))) == "nodetype"


@given(**SEARCHES)
def test_any_model_decodes_a_permutation_and_a_label_for_each_operator(**options):
    names = ["join_1", "join_2", "scan_1"]
    order = search_at_random(Permutation(names), ["scan_1", "scan_2", "join_1"], **options)
    assert sorted(order) == names
    labels = Labels(["scan", "join", "scan"], {"join": ["hash"], "scan": ["seq"]})
    assert search_at_random(labels, ["hash", "seq"], **options) == ["seq", "hash", "seq"]


def test_a_beam_finds_the_likelier_sequence_that_greedy_decoding_misses():
    chances = {(): [0.01, 0.59, 0.4], ("a",): [0.4, 0.3, 0.3]}

    def costs(steps):
        return -np.log(chances.get(steps, [0.98, 0.01, 0.01]))

    assert search(AnyTokens(), ["a", "b"], costs, width=1) == ["a"]
    assert search(AnyTokens(), ["a", "b"], costs, width=2) == ["b"]


def test_phrases_take_boilerplate_and_leave_names():
    phrases = Phrases.fit([({"t"}, cleanse("limit, seq scan t"))] * 3, limit=10)
    assert phrases.shorten(cleanse("limit, seq scan t")) == ["limit , seq scan", "t"]


@given(st.lists(st.lists(st.sampled_from("ab,{"), max_size=12), min_size=2, max_size=8))
def test_phrases_lose_nothing(targets):
    phrases = Phrases.fit([(set(), target) for target in targets[1:]], limit=6)
    assert [" ".join(phrases.shorten(target)).split() for target in targets] == targets


def test_a_table_named_like_an_operator_is_not_one():
    words = read_source("join a.x-b.y scan a.z", "join scan", words_only=True)
    assert " ".join(words.tokens) == "join a x b y scan a z <eos>"
    assert words.operators == [0] * 5 + [1] * 3 + [2]
    source = read_source("scan sort sort sort.x limit", "scan sort limit")
    assert source.operators == [0, 0, 1, 1, 1, 1, 2, 3]


@given(st.lists(st.tuples(st.integers(1, 900), st.integers(1, 900)), min_size=1, max_size=40))
def test_batches_hold_each_example_once_in_bounded_memory(pairs):
    lengths = np.array(pairs)
    batches = by_length(lengths, 8, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(pairs)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * lengths[batch].max(axis=0).prod() <= 500_000
