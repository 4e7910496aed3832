"""Maxima that the record does not support: a module for each kind."""
