"""Downloads files that are outside the commit, from allowed hosts only."""
