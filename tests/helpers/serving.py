"""`smartsight serve` in a thread, on loopback."""

import threading
from contextlib import contextmanager

from smartsight_integrations.server import ServerSettings, create_app
from smartsight_integrations.server.listening import address_of, bind, server_for


@contextmanager
def running(app):
    with bind(ServerSettings(port=0), None) as listener:
        listener.listen()
        server = server_for(app, quiet=True)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = address_of(listener)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def served(engine, library=None, api_key=None, **settings):
    return running(create_app(engine, ServerSettings(**settings), library=library, api_key=api_key))
