"""Follows a Python script that edits files, by reading its syntax tree. It is never compiled.

The only values are text, numbers, flat collections and our own stand-ins for files and patterns.
Each operation on them is listed, and is paid for from a budget. Anything else ends the attempt.
"""

from agentttc.evidence.foresight.python.statements import follow_python

__all__ = ["follow_python"]
