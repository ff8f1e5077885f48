"""Operating system services for the rest of cudacanary."""
