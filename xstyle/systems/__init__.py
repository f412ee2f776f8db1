"""The table of systems, the `Model` that holds any of them, and the guard on its rewrites."""
