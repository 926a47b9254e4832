"""An app to run: it echoes requests and sockets, and has some awkward answers."""

import asyncio
import os

from aiohttp import web


async def echo(request):
    if request.headers.get("Upgrade"):
        socket = web.WebSocketResponse(protocols=["hot"])
        await socket.prepare(request)
        async for message in socket:
            await (socket.send_str if isinstance(message.data, str) else socket.send_bytes)(message.data)
        return socket
    seen = {"target": request.raw_path, "method": request.method, "size": len(await request.read())}
    return web.json_response(seen | {name.lower(): value for name, value in request.headers.items()})


async def move(request):
    cookies = [("Set-Cookie", "own=1; Domain=apps.test; Path=/"), ("Set-Cookie", "kandev_app=forged")]
    return web.Response(status=303, headers=[("Location", f"{request.url.origin()}/there"), *cookies])


async def stream(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b"first\n")
    await asyncio.Event().wait()


async def hang(request):
    print("hanging")
    await asyncio.Event().wait()


app = web.Application(client_max_size=2**23)
app.add_routes(
    [web.get(f"/{each.__name__}", each) for each in (move, stream, hang)] + [web.route("*", "/{a:.*}", echo)]
)
web.run_app(app, host=os.environ["HOST"], port=int(os.environ["PORT"]), shutdown_timeout=0.1)
