import gzip
import json
import re
from base64 import b64decode
from functools import reduce
from html.parser import HTMLParser
from itertools import product
from operator import mul
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from msgspec.structs import replace

from plancast.advice.assumptions import assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.spans import Span
from plancast.advice.stored import Entry, Part
from plancast.commands.tune import tune
from plancast.plans.profile import Phases
from plancast.rewrites.join_order import PINNED
from plancast.rewrites.rewrite import Step
from plancast.rewrites.rules import RULES
from plancast.runtime.parameters import Parameters
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog, Table
from plancast.sql.parser import tokenize
from plancast.tuning.export import export
from plancast.tuning.indexes.found import Helped, Indexes, Recommended
from plancast.tuning.moves.settings import SettingMoves
from plancast.tuning.outcomes import Outcome, Tuned
from plancast.tuning.report.page import render_report
from plancast.tuning.report.sql_layout import highlighted
from plancast.tuning.report.words import UNKNOWN_SETTING, changes, for_command
from plancast.tuning.summary import summary, what_to_do

PACKAGE = Path(__file__).parents[2] / "src/plancast"
WORDS = [
    *("select", "from", "left", "join", "and", "between", "on", "(", ")", ",", ".", "<", "-", "1"),
    *("a_long_name_of_a_column", "'a \r\n b'", '"<b> "', "-- note\n", "/* c */", "$1", "\n", "é"),
]


def test_a_large_workload_lists_its_timed_queries_first():
    entries = [Entry(f"SELECT {n}", note="not timed") for n in range(2500)]
    entries.append(Entry("SELECT 'timed'", default_ms=5.0))
    page = render_report(Tuned(list(map(Outcome, entries)), 1.0, 0.0, 150_000))
    assert page.count('class="query"') == 2501 and page.index('"q2501"') < page.index('"q1"')


def test_the_speed_up_says_what_it_covers():
    def said(*outcomes):
        return list(summary(Tuned(list(outcomes), 1.0, 0.0, 150_000)))[1]

    faster, refused = Entry("", default_ms=10.0, advised_ms=5.0), Entry("", note="it locks rows")
    assert said(Outcome(faster)).endswith("2.0x as fast. That covers the whole workload.")
    assert "fast" not in said(
        Outcome(Entry("", default_ms=9.0), logged_ms=9), Outcome(refused, logged_ms=1)
    )
    assert "covers 1 of the 2 queries. The others'" in said(Outcome(faster), Outcome(refused))
    logged = said(Outcome(faster, logged_ms=40), Outcome(refused, logged_ms=60))
    assert "40% of the logged time" in logged and "the whole workload is 1.25x" in logged


def test_queries_that_were_not_timed_are_named():
    outcomes = [Outcome(Entry("", note=note)) for note in "abbbbb"]
    assert [*summary(Tuned(outcomes, 1.0, 0.0, 150_000))][1:] == [
        "Not timed (queries 2, 3, 4, 5 and 1 more): b.",
        "Not timed (query 1): a.",
    ]


class Page(HTMLParser):
    """A report's tags, its text, and the text of each block of SQL."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.blocks, self._is_in_block = [], "", [], False
        self.feed(str(html))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, *(name for name, _ in attributes)))
        if tag == "pre":
            self.blocks.append("")
            self._is_in_block = True

    def handle_endtag(self, tag):
        self._is_in_block &= tag != "pre"

    def handle_data(self, data):
        self.text += data
        if self._is_in_block:
            self.blocks[-1] += data


def scan(table="t", ms=80.0):
    times = {"Actual Total Time": ms, "Actual Loops": 1, "Actual Rows": 3, "Plan Rows": 3}
    test = {"Filter": f"({table} = 1)", "Rows Removed by Filter": 5000, "Shared Hit Blocks": 70}
    return {"Node Type": "Seq Scan", "Relation Name": table, "Alias": table, **times, **test}


def advised(text="t", **fields):
    sql = f"SELECT '{text}'"
    plans = {"plan": scan(text, 1.0), "default_plan": scan(text)}
    advice, steps = Advice(sql, {"jit": "off"}, ""), (Step("fence", (text,)),)
    times = {"default_ms": 90.0, "advised_ms": 2.0, "default_phases": Phases(2, 8, 80, 4)}
    return Entry(sql, advice=advice, steps=steps, name=text, **plans, **times, **fields)


def with_index(method, text="t"):
    create = f"CREATE INDEX CONCURRENTLY i ON {text} (a)"
    one = Recommended("i", "index", text, f"{text} (a)", [create], 2**21, method, 49.0)
    indexes = Indexes(method, [one], [Helped(2, 1, 50.0, 1.0, ["i"], method)], [text])
    slow = Entry(f"SELECT '{text}'", note=text, default_ms=50.0, default_plan=scan(text))
    entries = [advised(text, source=text, drawn=text, values=[(text,)]), slow]
    return Tuned([*map(Outcome, entries)], 1.0, 0.0, 150_000, indexes=indexes, database=text)


def test_the_report_and_the_console_name_the_same_actions():
    tuned = with_index("sandbox")
    text, lines = Page(render_report(tuned)).text, [*what_to_do(tuned)]
    assert lines[1::2] == ["  1. Rewrite query 1: t", "  2. Create an index on t (a)"]
    assert "Saves 88.0 ms." in lines[2] and "Saves 49.0 ms. It helps query 2" in lines[4]
    assert text.index("Rewrite query 1: t") < text.index("Create an index on t (a)")
    assert "estimate" not in text


def test_an_index_counts_by_what_it_saves_alone_and_an_unproven_form_says_so():
    tuned = with_index("model")
    tuned.indexes.recommended[0].written_saving_ms = 130.0
    tuned.indexes.helped.append(
        Helped(1, 1, 2.0, 1.0, ["i"], "model", sql="SELECT 2", written_ms=9)
    )
    first, how = [*what_to_do(tuned)][1:3]
    assert "index" in first and "130.0 ms" in how and "on top of the advice it saves 49.0" in how
    page = Page(render_report(tuned))
    assert "no change to the application, it should take about 9.0 ms" in page.text
    assert "SELECT 2;" in page.blocks and "This form is not proven" in page.text


def test_of_indexes_that_advice_makes_needless_only_the_best_is_an_action():
    tuned = with_index("model")
    (one,) = tuned.indexes.recommended
    tuned.indexes.recommended = [replace(one, saving_ms=0, written_saving_ms=ms) for ms in (95, 99)]
    tuned.indexes.recommended.append(one)
    index, how, *others = [*what_to_do(tuned)][1:]
    assert len(others) == 4 and "95.0 ms" not in "".join(others)
    assert "index" in index and "99.0 ms" in how and "it saves nothing" in how
    assert "99.0 ms" in render_report(tuned).partition('id="index1"')[2].partition("</summary>")[0]


def test_the_console_has_the_indexes_gain_their_notes_and_what_had_no_time():
    tuned = with_index("model")
    tuned.indexes.notes = ["--sandbox measured nothing."]
    tuned.outcomes[1].entry.note = "the time ran out; raise --budget"
    assert [*summary(tuned)][2:] == [
        "With indexes.sql too, they take an estimated 3.0 ms: 46.7x.",
        "For 1 query, there was no time to prove a faster plan; raise --budget.",
        "--sandbox measured nothing.",
    ]


def test_an_action_tells_a_nameless_query_by_its_tables():
    tuned, table = with_index("model"), Table("public", "shop", ())
    entry = tuned.outcomes[0].entry
    entry.name = None
    entry.assumes = assumptions_of(bind("TABLE shop", Catalog((table,), {"db": ("public",)})))
    assert [*what_to_do(tuned)][1] == "  1. Rewrite query 1: on shop"


def test_no_file_of_a_kedro_run_names_an_option_that_it_lacks(tmp_path):
    tuned = with_index("model")
    tuned.outcomes[1].entry.note, tuned.indexes.notes = "raise --budget", ["raise --budget"]
    export(tmp_path, tuned, Catalog((), {}), is_kedro=True)
    for name in ("advice.jsonl", "indexes.sql", "report.html"):
        text = (tmp_path / name).read_text()
        assert "tune.budget=" in text and "--budget" not in text and "--sandbox" not in text


def test_advice_for_a_query_with_no_placeholder_says_that_its_constants_count():
    def page(entry):
        return Page(render_report(Tuned([Outcome(entry)], 1.0, 0.0, 150_000))).text

    assert "no query with another constant" in page(advised())
    assert "no query with another constant" not in page(advised(values=[("1",)]))


def test_an_estimate_is_called_one():
    tuned = with_index("model")
    text = Page(render_report(tuned)).text
    assert "saves an estimated 49.0 ms" in text and "50.0 ms → ~1.0 ms" in text
    assert "And the indexes, estimated" in text
    assert any("Saves an estimated 49.0 ms" in line for line in what_to_do(tuned))


def test_a_query_shows_its_phases_its_steps_and_what_each_part_gains():
    entry = advised(parts=(Part(("fence",), 40.0),))
    page = Page(render_report(Tuned([Outcome(entry)], 1.0, 0.0, 150_000)))
    shown = ("planning 2.0 ms", "JIT 8.0 ms", "execution 80.0 ms", "5,000 discarded", "70 hit")
    for each in (*shown, "Filter: (t = 1)", "40.0 ms without it", "20.0x", "not timed apart"):
        assert each in page.text
    assert page.blocks[1] == entry.advice.transaction()


def test_a_query_with_no_advice_has_its_whole_text_its_cause_and_a_hint():
    sql = f"SELECT {'a + ' * 400}1"
    entry = Entry(sql, default_ms=9.0, default_plan=scan(ms=1.0), default_phases=Phases(8, 0, 1))
    page = Page(render_report(Tuned([Outcome(entry)], 1.0, 0.0, 150_000)))
    assert page.blocks == [sql] and "It is bound by planning, which takes 89%" in page.text
    assert "Not measured, but worth a try: run it as a prepared statement" in page.text


def test_advice_for_some_values_is_not_offered_for_all():
    entry = advised(only_for=[{1: Span(low="3")}], values=[("4",)])
    entry.advice = Advice("SELECT $1", {}, "")
    tuned = Tuned([Outcome(entry)], 1.0, 0.0, 150_000)
    page = Page(render_report(tuned))
    assert "$1 is at least 3" in page.text and "can replace the original" not in page.text
    assert "4" in page.blocks[2] and "some values only" in [*what_to_do(tuned)][2]


def test_users_text_stays_text():
    odd = '</pre></script><img src=x onerror="a"> &amp; {{ 1 }} <!--'
    plain, page = (Page(render_report(with_index("model", each))) for each in ("t", odd))
    assert page.tags == plain.tags and page.blocks.count(f"SELECT '{odd}'") == 2


def test_a_logged_time_that_is_far_off_is_called_out():
    tuned = Tuned([Outcome(Entry("", default_ms=0.09), logged_ms=60)], 1.0, 0.0, 150_000)
    said = "The logged 60.0 ms and the measured 0.09 ms disagree"
    assert said in render_report(tuned) and any(said in line for line in summary(tuned))


def test_the_plans_of_a_long_report_are_packed_whole():
    tuned = Tuned([Outcome(advised(f"t{n}")) for n in range(52)], 1.0, 0.0, 150_000)
    page = render_report(tuned)
    packed = page.partition('data-plans="')[2].partition('"')[0]
    _, last = json.loads(gzip.decompress(b64decode(packed)))
    assert "Seq Scan on t51" in last and "Seq Scan on t51" not in page and "on t49" in page


@seed(0)
@given(st.lists(st.sampled_from(WORDS), max_size=40), st.booleans())
def test_laying_out_changes_no_token(words, anew):
    sql = " ".join(words)
    shown = Page(highlighted(sql, anew)).text
    assert [each.text for each in tokenize(shown)] == [each.text for each in tokenize(sql)]


def test_each_rule_and_setting_has_plain_words():
    for each in changes([Step(rule.__name__, ()) for rule in RULES], {}):
        assert each.words.endswith(".") and 4 < len(each.words.split()) < 30, each.name
    moves, random = SettingMoves({}, 65536), Random(0)
    every = {pair for _ in range(2000) for pair in moves.changed({}, random).items()}
    for name, value in {*every, *PINNED.items()}:
        (change,) = changes([], {name: value})
        assert change.words != UNKNOWN_SETTING, name


def test_each_remedy_works_for_kedro_run_too():
    options = {name for each in tune.params for name in each.opts}
    sources = "".join(path.read_text() for path in PACKAGE.glob("tuning/**/*.py"))
    named = {each for each in options if each in sources} - {"--dsn", "--out", "--params"}
    assert "--budget" in named
    for option in named:
        remedy = for_command(f"{option} any" if option == "--ties" else option, is_kedro=True)
        assert remedy.startswith("--params "), option
        *groups, last = remedy.split()[1].partition("=")[0].split(".")
        model = reduce(lambda model, name: model.model_fields[name].annotation, groups, Parameters)
        assert last in model.model_fields
    late = Outcome(Entry("", note="raise --budget", default_ms=9.0), unverified_ms=1.0)
    page = render_report(Tuned([late], 1.0, 0.0, 150_000), is_kedro=True)
    assert "tune.budget=" in page and "--budget" not in page


@pytest.mark.parametrize("scheme", [0, 1], ids=["light", "dark"])
def test_text_has_enough_contrast(scheme):
    style = (PACKAGE / "tuning/report/page.css").read_text()
    found = re.findall(r"--([\w-]+): light-dark\(#(\w+), #(\w+)\)", style)

    def luminance(name):
        (colour,) = (each[1 + scheme] for each in found if each[0] == name)
        parts = (((byte / 255 + 0.055) / 1.055) ** 2.4 for byte in bytes.fromhex(colour))
        return 0.05 + sum(map(mul, (0.2126, 0.7152, 0.0722), parts))

    pairs = [*product(("text", "quiet", "link", "gain", "warn"), ("page", "card", "soft"))]
    pairs += [(each, f"{each}-soft") for each in ("gain", "index", "warn")] + [("text", "heat")]
    for pair in pairs:
        dark, light = sorted(map(luminance, pair))
        assert light / dark >= 4.5, pair
