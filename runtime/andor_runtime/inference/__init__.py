"""Queries on a compiled grammar."""
