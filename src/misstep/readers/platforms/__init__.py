"""Exports of platforms that have a model of spans of their own."""
