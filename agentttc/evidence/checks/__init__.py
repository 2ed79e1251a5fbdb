"""What the kinds that run checks share: running them fairly, reading them, and scoring them."""
