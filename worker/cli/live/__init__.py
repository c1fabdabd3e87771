"""Commands that put a model live and feed it."""
