"""Why did success drop? ``study`` searches the ``conditions`` that runs were given, and returns an ``explanation``."""

from misstep.analyses.explain.explanation import Explanation
from misstep.analyses.explain.study import explain

__all__ = ["Explanation", "explain"]
