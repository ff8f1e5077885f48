"""PyTorch: its recipe and its GPU test."""
