"""Whether a larger model would explain the record materially better: a class for each check."""
