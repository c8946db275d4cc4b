"""The version, where every layer and pyproject.toml can read it."""

VERSION = "0.1.0"
