"""Adapters for agent frameworks. Each needs its extra, and reaches memsvc through the client."""
