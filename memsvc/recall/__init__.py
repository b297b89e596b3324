"""Finds a user's old messages.

A write cuts each message into `chunks` (`spans`, `terms`, `traits`). A search reads its `query`,
takes a pool of chunks from the user's `index` (`retrieval`, `filters`, `pooling`), scores them
(`ranking`) and loads their `sources`. A context then picks its `snippets`.
"""
