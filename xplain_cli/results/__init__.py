"""Result types that all commands share."""
