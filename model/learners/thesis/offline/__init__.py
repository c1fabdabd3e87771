"""Fitting on history. The worker imports none of this."""
