"""Installs in a throwaway copy of an environment: for `try`, and to find the smallest fix."""
