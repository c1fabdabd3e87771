"""Replay history through the same scorer and trainer as the worker, and judge what they did."""
