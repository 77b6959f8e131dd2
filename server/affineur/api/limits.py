"""The limits on requests and responses. They bound a server's memory, and no setting changes them."""

MIB = 2**20

MAX_TEXTS = 10_000  # in a request
MAX_ANSWERS = 1000  # to the queue, in a request: each takes several statements, while other annotators wait
MAX_BODY_BYTES = 16 * MIB
MAX_VALUES = 500_000  # in a JSON body: parsing takes memory by the value, not by the byte
MAX_SCORES = 1_000_000  # texts times labels, in a response
MAX_RESPONSE_BYTES = 128 * MIB  # room for 10,000 vectors of 1,024 values
MAX_HELD_BYTES = 8 * MAX_BODY_BYTES  # of all the large bodies in progress
MAX_UNREAD_BYTES = 128 * MIB  # of all the large responses that wait for their clients
BODY_PAUSE_SECONDS = 30
RESPONSE_PAUSE_SECONDS = 30
