"""Simulated agents whose failures have known causes: the demo, and the yardstick of the benchmarks."""

from misstep.simulation.week import Truth, write_week

__all__ = ["Truth", "write_week"]
