"""Python server objects, run inside the worker."""

from mcp_types._wire_base import WireModel

# Importing the SDK defines each revision's models, hundreds of them, of which a server uses a few.
WireModel.model_config["defer_build"] = True
