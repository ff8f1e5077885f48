"""What the other parts need from the operating system."""
