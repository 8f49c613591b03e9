"""Measure stained slides by compartment, and set them beside a decomposition."""
