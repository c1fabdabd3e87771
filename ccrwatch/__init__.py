"""Find fraud in a stream of payments, and keep learning from confirmed cases."""
