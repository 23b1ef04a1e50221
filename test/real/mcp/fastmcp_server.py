"""A FastMCP server. Its arguments are a transport and, for the network ones, a port."""

import sys

from fastmcp import Context, FastMCP

server = FastMCP("fastmcp")


@server.tool(annotations={"readOnlyHint": True})
def usage(tenant_id: str, days: int | None = None) -> dict:
    return {"tenant": tenant_id, "days": days}


@server.tool(annotations={"readOnlyHint": True})
def broken() -> str:
    raise ValueError("no such shard")


@server.tool(annotations={"destructiveHint": False})
async def scale(ctx: Context) -> str:
    reply = await ctx.elicit("How many replicas?", response_type=int)
    return f"scaled to {reply.data}"


transport, *port = sys.argv[1:]
address = {"host": "127.0.0.1", "port": int(port[0])} if port else {}
server.run(transport=transport, show_banner=False, **address)
