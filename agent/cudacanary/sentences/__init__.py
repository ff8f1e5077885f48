"""Every sentence that a person reads, as a whole template. The other parts only choose one and fill it in."""
