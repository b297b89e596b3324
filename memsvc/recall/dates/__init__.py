"""Finds the days that a query speaks of. Patterns spot the phrases and dateparser reads them."""
