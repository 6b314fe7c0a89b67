"""Reviewing runs: what to look at, what the labels imply, and categories made from their notes."""

from misstep.analyses.review.labels import QUEUES, agreement, corrected_shares, export_labels, is_random, review_queue
from misstep.analyses.review.notes import categorise, group_notes

__all__ = [
    "QUEUES",
    "agreement",
    "categorise",
    "corrected_shares",
    "export_labels",
    "group_notes",
    "is_random",
    "review_queue",
]
