"""What a model call cost, where that was not recorded."""

from misstep.pricing.prices import price, without_estimates

__all__ = ["price", "without_estimates"]
