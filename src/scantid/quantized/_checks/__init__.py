"""Tests of a maximum against the record: a module for each."""
