"""Bytes and tables in, batches of codes out."""
