"""One for a deployment that is fed raw events: events and verdicts in, records out."""
