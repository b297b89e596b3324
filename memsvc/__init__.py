"""Long-term memory for LLM apps."""

__version__ = "0.1.0"
