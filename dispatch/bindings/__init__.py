"""Declarations of the C libraries, and finding each one."""
