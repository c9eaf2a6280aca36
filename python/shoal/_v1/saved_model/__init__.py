"""SavedModels: a graph, its variables and its files, as a server loads them."""
