"""What a deployment really caught, from its alerts and the verdicts on them."""
