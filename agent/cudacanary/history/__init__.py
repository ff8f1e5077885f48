"""Store each environment's states and the alerts already shown in SQLite, and keep the files of earlier states."""
