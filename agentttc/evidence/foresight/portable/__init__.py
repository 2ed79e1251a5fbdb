"""Editing logic that also runs in sandboxes, whose Python may be as old as 3.6.

`script.py` sends these modules as one program, without their annotations. So they import only
each other and the standard library, and use no `:=` or `match`.
"""
