"""The tray icon, notifications, start-up entries, and starting programs on the desktop."""
