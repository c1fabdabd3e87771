"""Features as typed expression trees: their text, their file and their compiled form."""
