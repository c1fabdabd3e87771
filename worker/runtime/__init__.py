"""What every stage shares: the loop, the commit, and the states of a partition."""
