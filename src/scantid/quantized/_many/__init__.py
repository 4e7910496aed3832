"""Many records in one call: the arguments by record, stacks of like records, and their results."""
