"""What the user sends: queued messages, `@` attachments and `!` commands."""
