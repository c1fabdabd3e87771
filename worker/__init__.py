"""Everything with a clock, a socket or a terminal."""
