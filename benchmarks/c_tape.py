"""A tape of the requests that some cases make of the native server, and the original's replies.

Playing it to a mutant takes no Python for each case, and the server guards the buffers as in any
run. Only the cases whose replies differ need to be judged.
"""

import copy
import itertools
import struct
import subprocess
from contextlib import suppress

from poolcheck.adapters.base import Crashed, Rejected
from poolcheck.adapters.native.building import folder_of
from poolcheck.adapters.native.calls import Kernel
from poolcheck.adapters.native.library import first_server
from poolcheck.adapters.native.protocol import Settings
from poolcheck.arrays.guards import PLACEMENTS
from poolcheck.errors import Unsupported
from poolcheck.oracles import feed
from poolcheck.workers.calling import checksum_of

HEAD = struct.Struct("=32xq")  # Of a reply. Its last number is the size of what follows.


class Tape:
    def __init__(self, backend, cases, file, seconds):
        """`seconds` is the CPU time after which a mutant is taken to hang."""
        self.file, self.seconds, self.cases = file, seconds, []  # There is a case for each request.
        self.build = backend.adapter.build(folder_of(backend.adapter.run))
        with file.open("wb") as tape:
            for case, requests in self._requests(backend, cases):
                tape.writelines(requests)
                self.cases += [case] * len(requests)
        self.replies = self._replies(self.build.file)

    def _requests(self, backend, cases):
        """It leaves out the cases that crash the original, which can only lose a kill."""
        library, server, sent = copy.copy(backend.adapter), None, []
        for case in cases:
            if not server:
                library.learn_from(server := first_server(self.build))
                send = server.child.send
                server.child.send = lambda data, send=send: (sent.append(data), send(data))
            sent.clear()
            placement = PLACEMENTS[checksum_of(case) % len(PLACEMENTS)]
            settings = Settings(placement, library.alignment, library.overread)
            kernel, operands = (
                Kernel(server, library.channels_last, settings),
                feed(case, backend.dialect),
            )
            try:
                with suppress(Rejected, Unsupported):
                    kernel.forward(pool := library.prepared(kernel, case), case, **operands)
                    if case.gradient:
                        kernel.backward(pool, case, operands["x"])
                yield case, sent
            except Crashed:
                server.child.stop()
                server = None
        if server:
            server.child.stop()

    def _replies(self, library):
        limited = "sh", "-c", f'ulimit -t {self.seconds}; exec "$@"', "sh"
        with self.file.open("rb") as tape:
            command = *limited, self.build.server, library
            data = subprocess.run(command, stdin=tape, capture_output=True).stdout
        replies, start = [], 0
        while start + HEAD.size <= len(data):
            end = start + HEAD.size + max(HEAD.unpack_from(data, start)[0], 0)
            replies.append(data[start:end])
            start = end
        return replies[1:]  # The first is the greeting.

    def suspects(self, library):
        """The cases that the library answers otherwise than the original, or does not get to."""
        rows = itertools.zip_longest(self.cases, self.replies, self._replies(library))
        return list(dict.fromkeys(case for case, want, got in rows if case and want != got))
