"""TensorFlow and Keras, imported quietly. Import them from here, only where a model is built."""

import gc
import os
from random import Random
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN prints a notice that no log level silences, and is slower on matrices this small.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# Sharing one of them among threads doubles the work, and is no quicker.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf
from keras.src.random import seed_generator

__all__ = ["dense", "keras", "make_repeatable", "tf"]

tf.get_logger().setLevel("ERROR")
# TensorFlow's objects stay to the end. Searching them for garbage would slow all else by a third.
gc.freeze()


def make_repeatable(seed: int) -> None:
    """Call before building a network: its weights and its training then depend on `seed` alone."""
    keras.utils.set_random_seed(seed)
    # Keras seeds its layers from Python's shared generator, which a Dask worker's threads also use.
    seed_generator.python_random = Random(seed)
    tf.config.experimental.enable_op_determinism()


def dense(inputs: int, outputs: int, **options: Any) -> keras.layers.Dense:
    """A dense layer whose weights exist at once, and not only after its first call."""
    layer = keras.layers.Dense(outputs, **options)
    layer.build((None, inputs))
    return layer
