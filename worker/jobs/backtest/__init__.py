"""A backtest: its inputs, and the replay and reports that it orders."""
