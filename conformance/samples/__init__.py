"""Describes operator calls as plain data, and generates their inputs. It needs only NumPy."""
