"""The resident agent: watches, settling, scheduling and when to alert. It opens no watched binary."""
