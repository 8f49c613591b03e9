"""The published PRISM model."""
