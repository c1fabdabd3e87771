"""Weighted samples of a stream, and how late its labels come."""
