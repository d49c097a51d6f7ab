"""The connections that carry a relayed server's messages."""
