"""How the weights keep learning in a shard."""
