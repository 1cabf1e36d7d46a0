"""When a journal's trials may be used again."""

from plancast.sql.catalog import Attribute, Catalog, ForeignKey, Table
from plancast.tuning.journal import Trial, open_journal


def test_no_rewrite_outlives_what_it_relied_on(tmp_path):
    def trials_under(is_valid, collation):
        key = ForeignKey(("code",), "public", "city", ("code",), proved=is_valid)
        column = Attribute("code", "text", collation=collation)
        table = Table("public", "client", (column,), foreign_keys=(key,))
        catalog = Catalog((table,), {"shop": ("public",)}, signatures={"now": ()})
        with open_journal(tmp_path, catalog) as journal:
            journal.add(Trial("target", "SELECT", {}, "plan", 1.0, True))
            return len(journal.trials["target"])

    schemas = [(True, ""), (True, ""), (False, ""), (False, "C")]
    assert [trials_under(*each) for each in schemas] == [1, 2, 1, 1]
