"""Checks of all the packages of an environment, and of what a change did to them."""
