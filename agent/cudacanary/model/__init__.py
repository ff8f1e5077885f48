"""The plain data that the parts exchange. Nothing here touches the disk."""
