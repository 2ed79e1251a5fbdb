"""Containers, their images, and throw-away copies of them."""
