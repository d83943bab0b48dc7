"""Finds definitions by name. Source is parsed, never run."""

from pycoded.workspace.search.symbols.finder import Symbol, SymbolSearch, find_symbols

__all__ = ["Symbol", "SymbolSearch", "find_symbols"]
