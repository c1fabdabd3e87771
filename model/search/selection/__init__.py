"""Choosing a few features among many candidates."""
