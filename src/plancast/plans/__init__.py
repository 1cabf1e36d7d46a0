"""Plan trees, their alignment with a query, and the encodings of both."""
