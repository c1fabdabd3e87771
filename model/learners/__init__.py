"""The methods that learn from samples and verdicts."""
