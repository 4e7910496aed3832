"""Channel models: what a user names, the form that is fitted, and the channel that results."""
