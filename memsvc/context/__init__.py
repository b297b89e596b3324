"""Assembles the request for the next model call."""
