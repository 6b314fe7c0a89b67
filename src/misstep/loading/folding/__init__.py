"""Each call and each amount once: what makes ``count(*)`` and ``sum()`` over spans right."""

from misstep.loading.folding.calls import adoptions, fold

__all__ = ["adoptions", "fold"]
