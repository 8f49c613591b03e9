"""Read a decomposition and its design once, and lay the results out: a file for each public function."""
