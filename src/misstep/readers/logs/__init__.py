"""Logs of conversations and evaluations. They hold messages, so ``transcript.py`` makes up their spans."""
