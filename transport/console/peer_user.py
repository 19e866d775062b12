"""Identifying the local user at the other end of a loopback connection, with Linux's sock_diag."""

import socket
import struct
import sys

type Address = tuple[str, int]

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_TCP_LISTEN = 10
_ALL_BITS = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_REQUEST = struct.Struct("=BBxxIHH16s16sIII")  # inet_diag_req_v2
_REPLY = struct.Struct("=xB62xII")  # The state, uid and inode of inet_diag_msg.


def find_peer_uid(client: Address, server: Address) -> int | None:
    """Return the uid that owns the IPv4 socket `client`, which is connected to `server`.

    Return None if no process of this machine holds that socket, or the kernel cannot tell.
    """
    if sys.platform != "linux":
        return None
    try:
        request = _REQUEST.pack(
            *(socket.AF_INET, socket.IPPROTO_TCP, _ALL_BITS),
            *(socket.htons(client[1]), socket.htons(server[1])),
            *(socket.inet_aton(client[0]), socket.inet_aton(server[0])),
            *(0, _ALL_BITS, _ALL_BITS),  # Any interface, and any socket cookie.
        )
        size = _HEADER.size + len(request)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
            netlink.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
            reply = netlink.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A closed socket reports inode 0 and uid 0. Without a match, the kernel may give a listener.
    return int(uid) if inode and state != _TCP_LISTEN else None
