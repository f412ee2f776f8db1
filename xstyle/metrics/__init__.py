"""The metrics, and the judges behind them. Nothing here trains, guides or reranks a system."""
