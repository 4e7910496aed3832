"""Cumulant matching: the exact method, and the paper's."""
