"""JAX: its recipe and its GPU test."""
