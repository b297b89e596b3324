"""Pinned facts: what the app pins, and the exact values that a conversation lays down."""
