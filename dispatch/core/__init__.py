"""What every layer shares: problems, the implementation protocol, settings and user-held objects."""
