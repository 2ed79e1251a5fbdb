"""Grading patches as swebench does."""
