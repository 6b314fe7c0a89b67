"""Attribute dialects, turned into Misstep's columns. The names themselves are tables in ``names.py``."""

from misstep.conventions.columns import normalise

__all__ = ["normalise"]
