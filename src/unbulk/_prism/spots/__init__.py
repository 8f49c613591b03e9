"""The PRISM model for the shallow counts of spatial spots."""
