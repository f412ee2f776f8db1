"""What a person reads of a run: its page, tables, exports and claims."""
