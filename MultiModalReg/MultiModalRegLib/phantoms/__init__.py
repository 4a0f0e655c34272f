"""Sample data whose answer is known exactly."""
