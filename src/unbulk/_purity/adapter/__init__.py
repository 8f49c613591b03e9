"""Read what `tl.purity` needs from the user's object, and store the result there."""
