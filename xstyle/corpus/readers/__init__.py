"""Turn exports and tables into posts, and account for every record."""
