"""Find the newest versions that pass every test.

search.py decides which versions to try. resolvers.py has the environment's own installer choose and install them in a
throwaway copy, and turns the result into the steps for the real environment.
"""
