"""Read files and folders, locate cudacanary's own, and detect those on the network."""
