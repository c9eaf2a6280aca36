"""A name server of the test's own, on a host of a private network.

This file is also the program that answers. Its zone is a JSON file from names to IPv4 addresses,
which it reads for each question; a name whose address is null gets no answer at all.
"""

import dataclasses
import json
import os
import pathlib
import socket
import struct
import sys

_SYSTEM_FILES = {
    "hosts": "",
    "nsswitch.conf": "hosts: dns\n",
    "resolv.conf": "nameserver {ip}\nsearch .\noptions timeout:30 attempts:5\n",
}


class NameServer:
    def __init__(self, tasks, host, folder):
        self._folder, self._zone = folder, {}
        for name, text in _SYSTEM_FILES.items():
            (folder / name).write_text(text.format(ip=host.ip))
        self.update({})
        self._process = tasks.command(sys.executable, "-I", __file__, folder / "zone", host=host)
        self._process.line_with("answering")

    def update(self, addresses):
        self._zone.update(addresses)
        (self._folder / "zone.new").write_text(json.dumps(self._zone))
        os.replace(self._folder / "zone.new", self._folder / "zone")

    def serving(self, host):
        """`host`, for commands that look names up here and nowhere else."""
        mounts = [f'mount --bind "$0/{name}" /etc/{name}' for name in _SYSTEM_FILES]
        script = " && ".join([*mounts, 'exec "$@"'])
        prefix = (*host.prefix, "unshare", "--mount", "sh", "-c", script, str(self._folder))
        return dataclasses.replace(host, prefix=prefix)

    def await_question(self, name):
        self._process.line_with(f"asked {name}")

    def questions(self, name):
        return self._process.output.count(f"asked {name}\n")


def _answer(question, zone):
    labels, at = [], 12
    while size := question[at]:
        labels.append(question[at + 1 : at + 1 + size].decode())
        at += 1 + size
    name, wants_ipv4 = ".".join(labels), question[at + 1 : at + 3] == b"\0\1"
    if wants_ipv4:
        print("asked", name, flush=True)
    if name in zone and zone[name] is None:
        return None
    record = b""
    if name in zone and wants_ipv4:
        record = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(zone[name])
    flags = 0x8180 if name in zone else 0x8183
    header = question[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0)
    return header + question[12 : at + 5] + record


def _serve(zone_file):
    with socket.socket(type=socket.SOCK_DGRAM) as port:
        port.bind(("", 53))
        print("answering", flush=True)
        while True:
            question, asker = port.recvfrom(512)
            if answer := _answer(question, json.loads(zone_file.read_text())):
                port.sendto(answer, asker)


if __name__ == "__main__":
    _serve(pathlib.Path(sys.argv[1]))
