"""The limits of a server, which the client keeps to. docs/reliability.md must list the same."""

KIB, MIB = 2**10, 2**20
DAY = 86_400

# One request
BODY_BYTES = 64 * MIB
SMALL_BODY_BYTES = 64 * KIB  # on routes that take no rows
NPZ_BYTES = 256 * MIB  # once expanded
ARCHIVE_BYTES = 2048 * MIB
ROWS = 100_000
ERASURE_IDS = 10_000
CORRECTIONS = 10_000
ROW_BYTES = 1 * MIB
ANSWER_ITEMS = 1_000_000  # rows times (probabilities and similar exemplars a row)
NAME_LENGTH = 256  # of an id, a label or an Idempotency-Key
WAIT_SECONDS = 3600
READ_SECONDS = 20  # for which a body may stall, or fall behind the rate below
READ_BYTES_A_SECOND = 16 * KIB

# One model
WIDTH = 16_384
CLASSES = 1000
OUTPUTS = 256
CAPACITY = 5_000_000
MEMORY_NUMBERS = 2**30  # capacity times width
HIDDEN_LAYERS = 4
HIDDEN_UNITS = 2048
JOURNAL_ROWS = 200_000
JOURNAL_BYTES = 256 * MIB
JOURNAL_ENTRIES = 20_000
RECEIPTS = 100_000
RECEIPT_SECONDS = 1 * DAY
PENDING_ROWS = 10_000_000
REVIEWED_ROWS = 10_000  # the newest unlabelled rows, that a review ranks
REVIEWED_BYTES = 32 * MIB
SNAPSHOTS = 50  # those kept by request
SET_ASIDE_ENTRIES = 20

# One server
MODELS = 1000
KEYS = 1000  # scoped ones
KEY_MODELS = 100  # that one scoped key may name
CLOCK_JUMP_SECONDS = 3600  # a larger jump of the system's clock is not trusted at once
CLOCK_DOUBT_SECONDS = 1 * DAY  # the uptime after which such a jump is trusted
BUDGET_BYTES = 768 * MIB  # for all bodies together, as they come and once parsed
RESERVE_BYTES = 32 * MIB  # beyond the budget, for small bodies alone
SMALL_SHARE_BYTES = 8 * MIB  # a body that needs no more than this is small
