"""NVIDIA's side of the machine: the driver, its kernel module, the toolkits and what the tables say of them."""
