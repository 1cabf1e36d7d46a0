"""Plans and advice for new queries, from a stored model, with no connection."""
