"""What a labeled row is used for. Stored logs hold these codes."""

UNUSED, TRAINING, POSTPONED, VALIDATION = range(4)
USES = ("unlabeled", "training", "postponed", "validation")
