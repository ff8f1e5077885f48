"""TensorFlow: its recipe and its GPU test."""
