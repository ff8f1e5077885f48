"""Files and folders: reading them, where our own are kept, and which are on the network."""
