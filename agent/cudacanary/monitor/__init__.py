"""The resident agent, which watches files, schedules scans and sends alerts. It never opens a watched binary."""
