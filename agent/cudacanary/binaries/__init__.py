"""Read binary files without ever loading them."""
