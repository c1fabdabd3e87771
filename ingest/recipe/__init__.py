"""Rules that bin a table's columns into the 256 categories."""
