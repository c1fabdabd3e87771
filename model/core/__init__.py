"""What every method shares: arithmetic, the objective, the protocols and the byte form."""
