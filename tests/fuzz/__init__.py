"""Seeded random calls, valid and invalid, on every implementation. `run.sh` runs them under the sanitizers."""
