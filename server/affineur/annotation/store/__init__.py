"""The queue's database: its tables, its migrations, and the SQL of each concern."""
