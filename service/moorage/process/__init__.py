"""gunicorn's master and the uvicorn worker."""
