"""ONNX Runtime: its recipe and its GPU test."""
