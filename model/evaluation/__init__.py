"""How well scores find cases."""
