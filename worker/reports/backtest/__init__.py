"""A backtest's results, for a terminal, a script and a browser."""
