"""Input above these limits is rejected. Each is far above real use."""

MIB = 2**20

JSON_BYTES = 64 * MIB
JSON_OBJECTS = 4_000_000  # in one body; JSON_BYTES holds 3.4 million of the shortest spans
JSON_ARRAYS = 12_000_000  # in one body; JSON_BYTES holds 11.2 million of the shortest vertices
FORM_BYTES = 8 * MIB
UPLOAD_BYTES = 512 * MIB
# Threads start on demand. A delivery's body must be read before its sender disconnects, even while hundreds wait.
SERVER_THREADS = 1024
BODY_CHUNK_BYTES = 16 * 1024
BODY_CHUNK_SECONDS = 30  # within which each BODY_CHUNK_BYTES of a request body must arrive
EXPORT_BYTES = 4096 * MIB  # of a sync, or an export in a streamed format; both are read from a temporary file
UNPACKED_BYTES = 1024 * MIB
COMPRESSION_RATIO = 300  # of a gzip or zip file that unpacks to more than COMPRESSION_RATIO_MIN_BYTES
COMPRESSION_RATIO_MIN_BYTES = 256 * MIB
FILE_ROWS = 10_000_000
FILE_COLUMNS = 20_000
FILE_CELLS = 100_000_000
FILES = 5_000
WORKBOOK_MEMORY = 3072 * MIB
WORKBOOK_SECONDS = 120
BUNDLE_BYTES = 8192 * MIB  # unpacked
BUNDLE_RATIO = 300  # the bundles' compression level never exceeds a ratio of about 230
RECORD_BYTES = 64 * MIB
BUNDLE_LINE_BYTES = 128 * MIB  # a line of evidence holds a label twice, and a vertex takes up to 52 bytes
BATCH_ROWS = 100_000
QUEUED_JOBS = 32  # imports, syncs, exports and reads of an earlier position that wait in one process

NAME_LENGTH = 512
TEXT_LENGTH = 100_000
NUMBER = 1e15
LABEL_OBJECTS = 20_000
LABEL_VERTICES = 1_000_000
LABEL_OVERLAPS = 10_000_000  # ordered pairs of a label's objects that overlap enough to compete for a match
LABEL_MATCHING_WORK = 30_000_000_000  # those pairs times the label's objects
LABEL_OVERLAP_VERTICES = 5_000_000  # the vertices of the overlapping pairs that include a polygon
POLYGON_WINDINGS = 100  # an outline's length, in perimeters of its bounding box
POLYGON_VERTICES = 20_000
POLYGON_CROSSINGS = 2_000
COORDINATE = 1e12
TEXT_LABEL_LENGTH = 50_000
RANKING_LENGTH = 200
HIERARCHY_DEPTH = 32
TRIALS = 100
QUESTIONS = 200
CATEGORIES = 10_000
STRATUM_KEYS = 50
RULES = 100
WAIVERS = 1_000  # in one policy, and omitted strata in one scope
WAIVER_REASON_LENGTH = 2_000
DAWID_SKENE_CATEGORIES = 50
PLAN_ITEMS = 1_000_000
ALERT_TARGETS = 20
CLAIM_MINUTES = 7 * 24 * 60

PAGE = 1_000
ERRORS_SHOWN = 100

SCOPES = 20_000  # pairs, annotators or strata that one rule checks
LABEL_PAIRS = 50_000_000  # that one breakdown processes, after deduplication by response pattern
RANKING_PAIRS = 30_000_000  # pairs of categories in the distinct rankings that one estimate processes
SET_WORK = 600_000_000  # pairs of different sets to compare; those with few members count for far less
BOOTSTRAP_DRAWS = 20_000
REPEATED_WORK = 600_000_000  # bootstrap draws or cumulative points, times the labels that each processes
TABLE_CATEGORIES = 1_000  # in the calculator
