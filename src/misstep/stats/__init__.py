"""Statistics on plain arrays. Nothing here knows about traces, and scipy and statsmodels load on first use."""

from misstep.stats.proportions import Interval, wilson

__all__ = ["Interval", "wilson"]
