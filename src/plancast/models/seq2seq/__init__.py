"""The thesis's encoder-decoder, from cleansed input tokens to output tokens."""
