"""Replaces secrets and personal data with typed, keyed pseudonyms. docs/privacy.md has the rules.

``values``, ``fields`` and ``idioms`` say what is sensitive, and ``sites`` turns that into one pattern. ``scanner``
redacts a single text with it, in a ``scan``, which reads around each site with ``syntax``, ``grids`` and ``markup``.
``columns`` gives the same result for Arrow tables.
"""

from misstep.redaction.content import without_content
from misstep.redaction.pseudonyms import PSEUDONYM
from misstep.redaction.redactor import Redactor

__all__ = ["PSEUDONYM", "Redactor", "without_content"]
