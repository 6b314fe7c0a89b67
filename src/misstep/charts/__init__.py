"""Frames from the analyses, drawn in one visual language."""
