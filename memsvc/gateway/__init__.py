"""The providers' own APIs, with memory: an app changes only its SDK's base URL and key.

`routes` finds the user, `turns` has the history stored and the context assembled, `upstream`
calls the provider, and `relay` passes the answer on and has the reply stored. All that differs
between the APIs is in `providers/`.
"""
