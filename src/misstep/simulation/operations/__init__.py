"""An on-call agent for infrastructure, with a home-made tracer.

It shares no tool, wording or record shape with the support agent. It was written after the diagnosis rules and
without sight of them, to find out how they do on an agent that they have never seen.
"""

from misstep.simulation.operations.rota import Rota

__all__ = ["Rota"]
