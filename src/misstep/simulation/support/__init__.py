"""A support agent for online shops, traced under the OpenTelemetry GenAI names."""

from misstep.simulation.support.desk import SupportDesk

__all__ = ["SupportDesk"]
