"""Where candidate features come from."""
