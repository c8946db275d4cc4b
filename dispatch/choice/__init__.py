"""Which implementation runs a problem: the table, selection, tuning and the store."""
