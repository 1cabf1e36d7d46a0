"""GloVe vectors, refined on the training corpus by Word2Vec and then frozen (thesis, 3.4.1)."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from plancast.vectorizers.glove_file import read_vectors
from plancast.vectorizers.glove_objective import cooccurrences, fit_vectors
from plancast.vectorizers.settings import GloveSettings
from plancast.vectorizers.vectorizer import VECTOR_LENGTH, Vectorizer, corpora
from plancast.vectorizers.vocabulary import PAD, SPECIALS, Vocabulary

if TYPE_CHECKING:
    import pandas as pd


def fit_glove(training: "pd.DataFrame", settings: GloveSettings, seed: int) -> Vectorizer:
    """Inputs and outputs each get their own vocabulary and their own Word2Vec model."""
    rng = np.random.default_rng(seed)
    sentences = corpora(training)
    vocabularies = {side: Vocabulary.fit(corpus) for side, corpus in sentences.items()}
    stanford, origin = None, "fitted to the training corpus"
    if settings.path:
        words = {word for vocabulary in vocabularies.values() for word in vocabulary.words}
        parts = {part for word in words for part in word.split("_")}
        stanford = read_vectors(settings.path, words | parts)
        origin = f"Stanford file {Path(settings.path).name}"
    embeddings = {}
    for side, vocabulary in vocabularies.items():
        if stanford:
            vectors = _look_up(vocabulary, stanford, rng)
        else:
            ids = [vocabulary.ids(sentence) for sentence in sentences[side]]
            counts = cooccurrences(ids, len(vocabulary), settings.window)
            vectors = fit_vectors(counts, settings.width, settings.iterations, rng)
        if settings.refinement_epochs and vocabulary.words:
            learned = slice(len(SPECIALS), None)
            vectors[learned] = _refine(
                vectors[learned], vocabulary, sentences[side], settings, seed
            )
        embeddings[side] = _standardised(vectors)
    width = embeddings["inputs"].shape[1]
    return Vectorizer(vocabularies["inputs"], vocabularies["outputs"], width, origin, embeddings)


def _look_up(
    vocabulary: Vocabulary, stanford: dict[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """A word that the file lacks starts at random, near the parts of its snake_case name."""
    known = np.stack(list(stanford.values()))
    vectors = rng.normal(0, known.std(), (len(vocabulary), known.shape[1])).astype(np.float32)
    for i, token in enumerate(vocabulary.tokens):
        if token in stanford:
            vectors[i] = stanford[token]
        elif parts := [stanford[part] for part in token.split("_") if part in stanford]:
            # The random share keeps `join_1` apart from `join_2`.
            vectors[i] = np.mean(parts, axis=0) + vectors[i] / 2
    return vectors


def _refine(
    vectors: np.ndarray,
    vocabulary: Vocabulary,
    sentences: list[list[str]],
    settings: GloveSettings,
    seed: int,
) -> np.ndarray:
    from gensim.models import Word2Vec  # takes a second to import

    # Only one worker gives the same vectors twice.
    model = Word2Vec(
        vector_size=vectors.shape[1], window=settings.window, min_count=1, workers=1, seed=seed
    )
    model.build_vocab(sentences)
    rows = [model.wv.key_to_index[word] for word in vocabulary.words]
    model.wv.vectors[rows] = vectors
    model.train(sentences, total_examples=len(sentences), epochs=settings.refinement_epochs)
    return model.wv.vectors[rows]


def _standardised(vectors: np.ndarray) -> np.ndarray:
    """Centred and of one length: a frozen embedding cannot find its own scale."""
    centred = vectors - vectors.mean(axis=0)
    centred *= VECTOR_LENGTH / np.linalg.norm(centred, axis=1, keepdims=True)
    centred[PAD] = 0
    return centred
