"""One for the group: reports and verdicts in, updates out."""
