"""A deployment's alerts and the verdicts on them, as reviews."""
