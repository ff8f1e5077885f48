"""NVIDIA's driver, kernel module and toolkits on this machine, and the compatibility tables for them."""
