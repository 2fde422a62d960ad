"""Kubeconfig files, and the credentials that they lead to."""
