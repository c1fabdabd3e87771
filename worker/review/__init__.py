"""The page on which analysts decide reviews. Kafka is its only store."""
