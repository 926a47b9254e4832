"""A network of its own for each sandboxed task, and the proxy that is its only way out.

`networks` starts a `holder` process for each, which runs the proxy's `relay`. For every connection the holder asks
the server, which judges it by the `allowed_hosts`, has the `dialer` connect, and hands back the connected socket.
"""
