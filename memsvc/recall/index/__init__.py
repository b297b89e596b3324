"""One user's chunks in memory. A chunk's row is its place in the order of writing."""
