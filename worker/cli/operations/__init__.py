"""Commands that look after a running deployment."""
