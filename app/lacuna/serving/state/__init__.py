"""What a process holds in memory, and how it follows the database."""
