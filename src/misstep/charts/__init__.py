"""Frames from the analyses as Altair charts, in one visual language. `show` draws any of them with no network."""

from misstep.charts.drawing import show
from misstep.charts.groups import breakdown, forest, pass_k, transitions
from misstep.charts.trends import layers_over_time, over_time, rate_over_time

__all__ = ["breakdown", "forest", "layers_over_time", "over_time", "pass_k", "rate_over_time", "show", "transitions"]
