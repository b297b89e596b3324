"""Who may do what: keys, user tokens, request rates and app policies."""
