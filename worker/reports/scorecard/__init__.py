"""The scorecard of a chosen set of features, as a page and as a spreadsheet."""
