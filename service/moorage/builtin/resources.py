"""Workspace files as resources, with completion of their paths."""

from mcp.server.mcpserver.exceptions import ResourceNotFoundError
from mcp_types import Completion, CompletionArgument, CompletionContext, PromptReference, ResourceTemplateReference

from moorage.builtin.analysis.languages import GRAMMARS
from moorage.builtin.budget import BUDGET, fit
from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal
from moorage.builtin.services import Services, running
from moorage.builtin.tools.declare import Call, services_of
from moorage.builtin.tools.reading import summarize

FILE_TEMPLATE = "workspace:///{+path}"
MAX_COMPLETIONS = 100  # The protocol's limit.


async def workspace_file(path: str, call: Call) -> str:
    """A UTF-8 text file in the workspace. A long one is cut, and says so on its last line."""
    services = services_of(call)
    try:
        summary = await services.on_file(
            lambda deadline: summarize(services.root, path, BUDGET, 1, 1, "utf-8", deadline)
        )
    except Refusal as refusal:
        raise ResourceNotFoundError(str(refusal)) from None
    return "\n".join([summary["content"], *(f"[{note} Use the read_summary tool.]" for note in summary["notes"])])


async def complete(
    reference: PromptReference | ResourceTemplateReference, argument: CompletionArgument, _: CompletionContext | None
) -> Completion | None:
    if isinstance(reference, PromptReference) and (reference.name, argument.name) == ("code_review", "language"):
        values = [name for name in GRAMMARS if name.lower().startswith(argument.value.lower())]
    elif isinstance(reference, ResourceTemplateReference) and (reference.uri, argument.name) == (FILE_TEMPLATE, "path"):
        services = running[-1]
        values = await services.on_tree(lambda deadline: _paths(services, argument.value, deadline))
    else:
        return None
    shown = fit(values[:MAX_COMPLETIONS])
    return Completion(values=shown, total=len(values), has_more=len(shown) < len(values))


def _paths(services: Services, typed: str, deadline: Deadline) -> list[str]:
    """One name further than what was typed, as a shell would offer. Folders end in a slash."""
    try:
        files = services.listings.of("", False, deadline).files
    except Refusal:
        return []
    matching = (path for path in files if path.startswith(typed))
    return list(dict.fromkeys(path[: path.find("/", len(typed)) + 1 or None] for path in matching))
