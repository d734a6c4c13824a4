"""Implements each operator's documented formula, together with its derived error bound."""
