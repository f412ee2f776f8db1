"""The most that the readers take on. Each limit lies well above any real export."""

FILE_BYTES = 2**30  # one file, after unpacking; an archive's pictures and videos never count
ARCHIVE_BYTES = 4 * 2**30  # all the readable files of one archive together, after unpacking
ARCHIVE_DEPTH = 3  # archives inside archives
LINE_CHARACTERS = 1_000_000  # of a table, JSON Lines or plain text; a JSON file may be one line
JSON_DEPTH = 100
SHEET_ROWS = 2**20  # as in Excel
