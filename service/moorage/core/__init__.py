"""What exists once behind every front: routing, sessions, limits and replay."""
