"""The .ccr format: its layout, its records and its files."""
