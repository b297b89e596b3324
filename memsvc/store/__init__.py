"""SQL, the only truth: tables, engines, and queries scoped to one user."""
