# Consilience's best candidates are tried in copies of the agent's container, and then vote.
evidence: {static: true, dry_run: true, consensus: true, rerun: true, finalists: 16}
