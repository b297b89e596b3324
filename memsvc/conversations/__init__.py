"""Storing messages, and listing users, sessions and messages."""
