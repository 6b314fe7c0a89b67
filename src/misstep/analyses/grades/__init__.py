"""Outcomes and attributes that were kept in another file."""

from misstep.analyses.grades.joining import Joined, join

__all__ = ["Joined", "join"]
