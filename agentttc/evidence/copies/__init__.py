"""Throw-away copies, made of overlays: what containers and local folders share, and the latter.

`overlay` and `folder_copier` are parts of a program that runs in a process of its own. `program`
puts one together and reads its report. `folder` is where a local folder's sandbox starts.
"""
