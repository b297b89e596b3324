"""Turns a sentence-transformers model into a small, fast ONNX graph. Runs as a child process."""
