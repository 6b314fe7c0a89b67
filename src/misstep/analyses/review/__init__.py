"""Reviewing runs: what to look at, labelling it, what the labels imply, and categories made from their notes."""

from misstep.analyses.review.categories import category_named
from misstep.analyses.review.estimates import agreement, corrected_shares
from misstep.analyses.review.labels import categorise, export_labels, label, loss_warning, undo_label
from misstep.analyses.review.notes import group_notes
from misstep.analyses.review.queues import is_random, review_queue

__all__ = [
    "agreement",
    "categorise",
    "category_named",
    "corrected_shares",
    "export_labels",
    "group_notes",
    "is_random",
    "label",
    "loss_warning",
    "review_queue",
    "undo_label",
]
