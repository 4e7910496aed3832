"""What gives the index and its Jacobian: a module for each kind of term."""
