"""Reports laid out for people: in the terminal, in a notification, as a page and as Markdown."""
