"""The vocabulary that fronts, core and servers share: messages, errors, calls and sessions."""
