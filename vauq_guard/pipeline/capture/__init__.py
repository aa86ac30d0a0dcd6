"""Keeping a sample of live requests, from which a certificate can be made."""
