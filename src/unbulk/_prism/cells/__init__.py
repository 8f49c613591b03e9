"""Single cells: their sums, scale factors and clusters."""
