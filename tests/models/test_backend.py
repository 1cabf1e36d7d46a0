import random

from plancast.models.backend import keras, make_repeatable


def first_weights(seed, draws_by_others):
    make_repeatable(seed)
    for _ in range(draws_by_others):
        random.random()
    return keras.initializers.GlorotUniform()((2, 2)).numpy().tolist()


def test_weights_depend_on_the_seed_and_not_on_what_else_draws_random_numbers():
    assert first_weights(0, 0) == first_weights(0, 3) != first_weights(1, 0)
