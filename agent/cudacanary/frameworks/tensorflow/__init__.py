"""Support for TensorFlow."""
