from memsvc.client import Client
from tests.support.processes import API_KEY


def connect(server, key=API_KEY):
    """A client on the server's own connections. A new httpx client would load all certificates."""
    return Client(server.url, key, http=server.client)
