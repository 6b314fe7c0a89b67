"""Replaces secrets and personal data with typed, keyed pseudonyms. docs/privacy.md has the rules."""

from misstep.redaction.redactor import PSEUDONYM, Redactor

__all__ = ["PSEUDONYM", "Redactor"]
