"""Try a set of packages on a throwaway copy of an environment. Start reading at trial_copy.py."""
