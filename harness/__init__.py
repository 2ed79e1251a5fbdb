"""SWE-bench runs, grading and reports."""

import os

# mini-swe-agent prints a banner on import, which would spoil `--json` output.
os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")
