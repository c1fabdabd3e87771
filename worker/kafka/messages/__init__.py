"""What each topic's messages look like."""
