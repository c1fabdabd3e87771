"""A bank-like stream with known truth, for demos, tests and benchmarks."""

from ccrwatch.ingest.simulator.population import NEW_TYPE, OLD_TYPES
from ccrwatch.ingest.simulator.stream import Part, Simulation

__all__ = ["NEW_TYPE", "OLD_TYPES", "Part", "Simulation"]
