"""History through the same scorer and trainer as the worker, in lockstep."""
