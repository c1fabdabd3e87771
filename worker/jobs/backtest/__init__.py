"""Replay history through the same shards as the worker, and judge what they did."""
