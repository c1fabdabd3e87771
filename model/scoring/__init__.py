"""All the state of one input partition, and the one step that changes it."""
