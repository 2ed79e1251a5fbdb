"""SWE-bench runs, grading and reports."""
