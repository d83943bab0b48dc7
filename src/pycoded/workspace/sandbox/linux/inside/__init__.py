"""What runs in the keeper and in each command's first process.

These are `python -I -S`, copied for every command, so they import only one another and the lightest standard modules.
"""
