"""Resolves Git refs, and fetches the files of commits. The only importer of GitPython."""
