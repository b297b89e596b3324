"""Long-term memory for LLM apps."""
