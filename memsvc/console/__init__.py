"""The web console: static files that call the public routes with an admin key."""
