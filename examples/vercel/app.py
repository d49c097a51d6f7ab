"""Vercel finds `app` in this file. docs/serverless.md has the settings that it needs."""

from moorage.serverless import application

app = application("greeter:server")
