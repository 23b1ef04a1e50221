// Belay loads these while it connects. On a busy machine, compiling them then would outlast its wait for a server.
import "../../src/mcp/session.ts";
import "../../src/mcp/transports/sse.ts";
import "../../src/mcp/transports/stdio.ts";
import "../../src/mcp/transports/streamable-http.ts";
import "../../src/mcp/transports/websocket.ts";
import "../../src/net/connect.ts";
