"""The inverse filter: its passes, the search for it, and the checks of its lock."""
