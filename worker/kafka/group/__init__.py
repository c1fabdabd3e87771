"""A member of the consumer group: its partitions, their restoration, and the transaction loop."""
