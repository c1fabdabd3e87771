"""A few readable features: their formulas, the search for them, and their learner (Strijov 2012)."""
