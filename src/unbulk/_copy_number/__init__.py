"""Copy number and aneuploidy from expression alone."""
