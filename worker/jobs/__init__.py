"""Work on history. `ccrwatch run` imports none of it."""
