"""Tissue sections: neighbours, regions and local crosstalk."""
