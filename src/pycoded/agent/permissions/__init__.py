"""Whether a call may run, and whether the user is asked."""
