"""Finds the commit that last changed what is broken, or the reason why no commit is to blame."""
