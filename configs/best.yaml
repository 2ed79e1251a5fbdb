# The defaults, but with a warning wherever edits cannot be tried in a sandbox.
evidence: {dry_run: true, rerun: true, tests: true, written: true}
