"""The Python SDK's WebSocket transport. Its argument is a port."""

import sys

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.websocket import websocket_server

server = Server("websocket")


@server.list_tools()
async def list_tools():
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return [types.Tool(name="shout", inputSchema=schema, annotations=types.ToolAnnotations(readOnlyHint=True))]


@server.call_tool()
async def call_tool(_name, arguments):
    return [types.TextContent(type="text", text=arguments["text"].upper())]


async def app(scope, receive, send):
    async with websocket_server(scope, receive, send) as streams:
        await server.run(*streams, server.create_initialization_options())


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off")
