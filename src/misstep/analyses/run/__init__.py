"""One run: its tree, what each step said, and the run as text, as a story or beside its reference."""

from misstep.analyses.run.reading import Run, example_run, read_run, read_verdict

__all__ = ["Run", "example_run", "read_run", "read_verdict"]
