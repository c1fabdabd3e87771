"""Raw events: message values in JSON or Avro to a table's frame (`parser`), and back (`writing`)."""
