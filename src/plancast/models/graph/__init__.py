"""The graph model: it ranks the legal plans that the search proposes."""
