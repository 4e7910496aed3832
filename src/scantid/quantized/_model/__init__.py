"""What a user states: sensors, flips, priors and constraints; and the unknowns that remain."""
