"""A logistic regression on generated features, whose weights keep learning."""
