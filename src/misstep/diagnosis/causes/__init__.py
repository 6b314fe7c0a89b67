"""The root cause of one failed run: the first step after which it could no longer go right.

Beside the detectors, four modules put forward `suspects`: `blame` for a divergence, `lapses` for a break with the
suite's habits, `answers` for what the agent said, and `verdicts` for the grader. `choice` picks one.
"""
