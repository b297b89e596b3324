"""Summaries of the turns that have left a session's window."""
