"""Checks, reading objects, the result store, the decomposition and the block runner."""
