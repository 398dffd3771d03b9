"""Web addresses, and which of them may be reached."""

import ipaddress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from smartsight.errors import VideoError

PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_PROTOCOL_ASSIGNMENTS = ipaddress.ip_network("192.0.0.0/24")  # Python calls two of these global.


@dataclass(frozen=True)
class Url:
    """Shows only its origin: the user, the path and the query can all hold credentials."""

    text: str = field(repr=False)
    origin: str

    @classmethod
    def parse(cls, text: str) -> Url:
        try:
            parts = urlsplit(text)
            host = parts.hostname
            port = f":{parts.port}" if parts.port else ""
        except ValueError:
            host = None
        if not host:
            raise VideoError("Cannot read a URL without a valid host and port.")
        # What is taken for the host would be a part of the password.
        may_have_login = "@" in parts.netloc or parts.scheme.startswith("rtsp")
        if may_have_login and text.count("@") > parts.netloc.count("@"):
            raise VideoError(
                "Cannot tell where a URL's password ends. Percent-encode any #, / or ? in it, "
                "and any @ after the host."
            )
        host = f"[{host}]" if ":" in host else host
        return cls(text, f"{parts.scheme}://{host}{port}")

    @property
    def scheme(self) -> str:
        return self.origin.partition(":")[0]

    @property
    def default_port(self) -> int:
        return PORTS[self.scheme]

    @property
    def is_encrypted(self) -> bool:
        return self.scheme in ("https", "rtsps")

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.origin)
        return parts.hostname or "", parts.port or self.default_port

    @property
    def host_and_port(self) -> str:
        """As `private_hosts` takes it."""
        host, port = self.address
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_public(address: str) -> bool:
    """False for this machine, private networks, cloud metadata, and IPv6 forms of those."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if inner := ip.ipv4_mapped or ip.sixtofour:
            return is_public(str(inner))
        if ip in _NAT64:
            return is_public(str(ipaddress.IPv4Address(ip.packed[-4:])))
        return ip in _GLOBAL_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and ip not in _PROTOCOL_ASSIGNMENTS
