"""The default method: boosted trees that keep regrowing on a bounded sample of the stream."""
