"""A child's side of `peers.InChild`."""

import os
import pickle
import sys


def answer_calls(protocols):
    """Runs until the parent leaves. `protocols` maps "grpc" and "http" to a client's class."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The packages may print.
    clients = {}
    while sys.stdin.buffer.peek(1):
        (protocol, settings), method, arguments, keywords = pickle.load(sys.stdin.buffer)
        try:
            key = repr((protocol, settings))
            if key not in clients:
                clients[key] = protocols[protocol](*settings)
            reply = getattr(clients[key], method)(*arguments, **keywords), None
        except Exception as error:
            reply = None, f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()
