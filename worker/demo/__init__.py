"""The whole job in one process, on a simulated bank."""
