"""Decides which messages fit the budget, and in what shape. Start at `shrink_steps`."""
