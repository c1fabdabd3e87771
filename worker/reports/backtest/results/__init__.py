"""Judge a replay. The result is plain data: what --json writes and the other forms show."""
