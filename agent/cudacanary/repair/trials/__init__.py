"""Trials: try a set of packages on a throwaway copy of an environment. trial_copy.py is the way in."""
