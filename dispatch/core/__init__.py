"""Settings, errors and types, which every other layer uses."""
