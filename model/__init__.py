"""Pure computation: no Kafka, clock, file or metric."""
