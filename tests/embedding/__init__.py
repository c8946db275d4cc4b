"""Life inside other people's programs."""
