"""Vocabularies and embeddings, fitted on training data."""
