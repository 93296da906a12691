"""The commands that change a cloud: tag, heal, apply and maintain."""
