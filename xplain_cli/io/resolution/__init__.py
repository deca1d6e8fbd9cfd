"""Resolving ambiguities in how a model reads a table.

`interpretations.py` has the rule. Each other module applies it to one kind of ambiguity, or
supplies evidence. `preparation.py` calls them in order.
"""
