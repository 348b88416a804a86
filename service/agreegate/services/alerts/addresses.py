"""Validates alert URLs. A project's administrator must not be able to reach the operator's private network."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from agreegate.core.messages import Message

_DEFAULT_PORTS = {"https": 443, "http": 80}
_NAT64, _GLOBAL_UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")
_AZURE_HOST = ip_address("168.63.129.16")  # public in form, but it is a virtual machine's own host
_ALLOW_HINT = Message("The operator can allow it in AGREEGATE_ALERT_ALLOW.")


class BlockedAddressError(ValueError):
    """The message never contains a URL's path, which may be a secret."""


class Destination(NamedTuple):
    is_https: bool
    host: str
    port: int
    path: str

    @classmethod
    def from_url(cls, url: str) -> Destination:
        try:
            parts = urlsplit(url.strip())
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port or _DEFAULT_PORTS[parts.scheme]
            if not host or parts.scheme not in _DEFAULT_PORTS or not host.isprintable() or " " in host:
                raise ValueError
        except ValueError, KeyError:
            raise BlockedAddressError(Message("Must be a URL such as https://example.com/hook.")) from None
        if parts.username is not None:
            raise BlockedAddressError(Message("Credentials in the URL are not supported. Alerts are signed instead."))
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return cls(parts.scheme == "https", host, port, quote(path, safe="!$%&'()*+,/:;=?@[]"))

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS["https" if self.is_https else "http"] else f"{host}:{self.port}"

    def resolve_addresses(self, allowed: Sequence[str]) -> list[str]:
        """Resolve the host once and return its IP addresses, if all pass ``check_address``. Connect only to these."""
        records = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(record[4][0]) for record in records))
        for address in addresses:
            self.check_address(address, allowed)
        return addresses

    def check_address(self, address: str, allowed: Sequence[str]) -> None:
        """Raise BlockedAddressError unless ``address`` is permitted. ``allowed`` holds host names and networks."""
        target_ip = _unwrap_ipv4(ip_address(address))
        for entry in allowed:
            if entry.lower() == self.host:
                return
            with suppress(ValueError):
                if target_ip in ip_network(entry, strict=False):
                    return
        if not _is_public(target_ip):
            raise BlockedAddressError(Message(t"{self.host} is a private address. {_ALLOW_HINT}"))
        if not self.is_https:
            raise BlockedAddressError(Message(t"Use https: http to {self.host} is unencrypted. {_ALLOW_HINT}"))


def _unwrap_ipv4(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Return the IPv4 address embedded in ``address``, or else ``address``."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    is_unicast = address in _GLOBAL_UNICAST if address.version == 6 else not address.is_multicast
    return is_unicast and address.is_global and address != _AZURE_HOST
