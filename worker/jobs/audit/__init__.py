"""Confirm published events by replaying the topics."""
