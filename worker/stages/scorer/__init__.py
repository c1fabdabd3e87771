"""One for each input partition: records in, events out."""
