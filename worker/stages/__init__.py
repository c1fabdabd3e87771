"""The work that the consumer group hands out."""
