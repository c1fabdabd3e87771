"""What the commands do to a live deployment, from outside its group."""
