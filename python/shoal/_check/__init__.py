"""`shoal check`: what a program or a graph uses, and Shoal lacks. Nothing of it is run."""
