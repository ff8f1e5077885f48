"""The plain data types that the other packages exchange. Nothing here touches the disk."""
