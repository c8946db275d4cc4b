"""One file for each operator: its arguments in, its problem out."""
